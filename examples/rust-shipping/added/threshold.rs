#[test]
fn shipping_is_free_from_exactly_50() {
    assert_eq!(shipping::price(50, 1), 0);
    assert_eq!(shipping::price(49, 1), 7);
}
