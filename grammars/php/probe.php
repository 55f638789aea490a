<?php

declare(strict_types=1);

/** Records the first time that each probe is passed. */
final class MutateProbe
{
    /** @var array<int, true> */
    private static array $seen = [];
    /** What has yet to be written, if someone has asked for it to be held back. */
    private static ?string $held = null;

    public static function hit(int $unit): bool
    {
        if (!isset(self::$seen[$unit])) {
            self::$seen[$unit] = true;
            if (self::$held === null) {
                error_log("$unit\n", 3, @{trace});
            } else {
                self::$held .= "$unit\n";
            }
        }

        return false;
    }

    /** The lines since the last call. It forgets the probes, so that each test has its own first times. */
    public static function take(): string
    {
        if (self::$held === null) {
            register_shutdown_function(static function (): void {
                error_log((string) self::$held, 3, @{trace});
                self::$held = null;
            });
        }
        [$lines, self::$held, self::$seen] = [(string) self::$held, '', []];

        return $lines;
    }
}
