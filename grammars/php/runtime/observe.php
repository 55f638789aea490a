<?php

declare(strict_types=1);

/** Reports samples of the values that pass through it, and calls no method of any. `docs/runtime.md` has the rules. */
final class MutateObserver
{
    private const FEW = 16;
    private const MANY = 2000;

    /** @var array{int, mixed}[] The left operands whose right ones are being evaluated, each with its unit. */
    private static array $waiting = [];
    /** @var array<int, array<string, true>> The distinct samples of each unit, while they are few. */
    private static array $samples = [];
    /** @var array<int, float> For each unit and order, the least and the greatest distance between the operands. */
    private static array $nearest = [];
    /** @var array<int, float> */
    private static array $farthest = [];
    /** @var array<int, int> */
    private static array $records = [];

    /**
     * @param mixed $value
     * @return mixed
     */
    public static function left(int $unit, $value)
    {
        // An object that was kept here would be destroyed later than it should be.
        self::$waiting[] = [$unit, is_scalar($value) || !$value && !is_object($value) ? $value : [0]];

        return $value;
    }

    /**
     * @param mixed $value
     * @return mixed
     */
    public static function right(int $unit, $value)
    {
        // An exception may have left operands that will never have a partner.
        do {
            [$owner, $left] = array_pop(self::$waiting) ?? [$unit, [0]];
        } while ($owner !== $unit);

        return self::rightWith($unit, $value, $left);
    }

    /**
     * @param mixed $value
     * @param mixed $right
     * @return mixed
     */
    public static function leftWith(int $unit, $value, $right)
    {
        self::rightWith($unit, $right, $value);

        return $value;
    }

    /**
     * @param mixed $value
     * @param mixed $left
     * @return mixed
     */
    public static function rightWith(int $unit, $value, $left)
    {
        $areNumbers = (is_int($left) || is_float($left)) && (is_int($value) || is_float($value));
        self::report($unit, $left, $value, $areNumbers ? $left - $value : NAN);

        return $value;
    }

    /**
     * @param mixed $value
     * @return mixed
     */
    public static function value(int $unit, $value)
    {
        self::report($unit, $value, null, is_int($value) || is_float($value) ? $value : NAN);

        return $value;
    }

    /** @param mixed $value */
    public static function condition(int $unit, $value): bool
    {
        self::report($unit, $truth = (bool) $value, $value, (int) $truth);

        return $truth;
    }

    /**
     * @param mixed $left
     * @param mixed $right
     */
    private static function report(int $unit, $left, $right, float $gap): void
    {
        if (is_nan($gap)) {
            [$key, $gap] = [$unit * 5 + (!is_array($left) && $left === $right ? 3 : 4), 0.0];
        } else {
            [$key, $gap] = [$unit * 5 + 1 + ($gap <=> 0), abs($gap)];
        }
        $isRecord = !isset(self::$nearest[$key]) || $gap < self::$nearest[$key] || $gap > self::$farthest[$key];
        $known = count(self::$samples[$unit] ?? []);
        if (!$isRecord && $known > self::FEW) {
            return;
        }
        $sample = self::encode($left) . ' ' . self::encode($right);
        if (isset(self::$samples[$unit][$sample]) && !$isRecord) {
            return;
        }
        if ($isRecord) {
            $slack = (self::$records[$key] = (self::$records[$key] ?? 0) + 1) > self::MANY ? 1.0625 : 1.0;
            self::$nearest[$key] = min(self::$nearest[$key] ?? INF, $gap / $slack);
            self::$farthest[$key] = max(self::$farthest[$key] ?? 0.0, $gap * $slack);
        }
        if ($known <= self::FEW) {
            self::$samples[$unit][$sample] = true;
        }
        MutateRuntime::trace("value\t$unit\t$sample" . ($known === self::FEW ? "\nvalue\t$unit\t" : ''));
    }

    /** @param mixed $value */
    private static function encode($value): string
    {
        switch (gettype($value)) {
            case 'integer':
                return 'i' . bin2hex(pack('q', $value));
            case 'double':
                return 'f' . bin2hex(pack('d', $value));
            case 'boolean':
                return $value ? 'b01' : 'b00';
            case 'string':
                return 's' . bin2hex(substr($value, 0, 64));
            case 'NULL':
                return 'z';
            default:
                return $value === [] ? 'e' : 'o';
        }
    }
}
