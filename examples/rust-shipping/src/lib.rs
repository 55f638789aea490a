/// The price of shipping an order, which is free from a value of 50.
///
/// ```
/// assert_eq!(shipping::price(20, 3), 11);
/// ```
pub fn price(order_value: u32, kilograms: u32) -> u32 {
    if order_value >= 50 { 0 } else { 5 + 2 * kilograms }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_orders_ship_free() {
        assert_eq!(price(80, 3), 0);
    }
}
