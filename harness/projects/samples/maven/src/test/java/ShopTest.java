import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class ShopTest {
    @Test
    public void theTotalIncludesTax() {
        assertEquals(120, Shop.total(100));
    }
}
