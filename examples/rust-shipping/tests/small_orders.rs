#[test]
fn small_orders_pay() {
    assert!(shipping::price(10, 1) > 0);
}
