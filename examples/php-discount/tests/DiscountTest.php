<?php

declare(strict_types=1);

use PHPUnit\Framework\TestCase;
use Shop\Discount;

final class DiscountTest extends TestCase
{
    public function testSmallOrdersPayInFull(): void
    {
        self::assertSame(50.0, (new Discount())->apply(50));
    }

    public function testLargeOrdersSaveATenth(): void
    {
        self::assertSame(135.0, (new Discount())->apply(150));
    }
}
