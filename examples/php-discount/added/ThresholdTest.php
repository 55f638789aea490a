<?php

declare(strict_types=1);

use PHPUnit\Framework\TestCase;
use Shop\Discount;

final class ThresholdTest extends TestCase
{
    public function testTheDiscountBeginsAt100(): void
    {
        self::assertSame(90.0, (new Discount())->apply(100));
    }

    public function testThereIsNoneJustBelow(): void
    {
        self::assertSame(99.0, (new Discount())->apply(99));
    }
}
