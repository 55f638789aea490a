<?php

declare(strict_types=1);

/** Records the first time that each probe is passed. */
final class MutateProbe
{
    /** With null it forgets them, so that each test has its own first times. */
    public static function hit(?int $unit): bool
    {
        static $seen = [];
        if ($unit === null) {
            $seen = [];
        } elseif (!isset($seen[$unit])) {
            $seen[$unit] = true;
            error_log("$unit\n", 3, @{trace});
        }

        return false;
    }
}
