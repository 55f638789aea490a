import unittest

from price import price


class Threshold(unittest.TestCase):
    def test_the_discount_begins_at_100(self):
        self.assertEqual(price(100), 90)
