from shop import total


def test_the_total_includes_tax():
    assert total(100) == 120
