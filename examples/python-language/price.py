def price(total: int) -> int:
    return total - 10 if total >= 100 else total
