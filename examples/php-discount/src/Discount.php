<?php

declare(strict_types=1);

namespace Shop;

final class Discount
{
    public function apply(float $total): float
    {
        if ($total >= 100) {
            return $total * 0.9;
        }

        return $total;
    }
}
