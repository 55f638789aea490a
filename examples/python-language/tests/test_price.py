import unittest

from price import price


class Price(unittest.TestCase):
    def test_small_and_large_orders(self):
        self.assertEqual((price(50), price(150)), (50, 140))
