pub fn total(net: u32) -> u32 {
    net + tax::on(net)
}

#[test]
fn the_total_includes_tax() {
    assert_eq!(total(100), 120);
}
