<?php

declare(strict_types=1);

/** Tells instrumented code which arm to run, and records what it runs. `docs/runtime.md` has the protocol. */
final class MutateRuntime
{
    /** @var array<int, int> The arm of each unit that has been passed, where 1 is the original. */
    public static array $picks = [];
    /** @var int[] How many more passes each counter has been granted. */
    public static array $fuel = [];
    /** @var int[] */
    private static array $granted = [];
    private static bool $hasOverrun = false;
    private static string $switches;
    private static string $limits;
    /** @var array<string, resource> They stay open, since a test may replace the wrapper through which files are opened. */
    private static array $files;

    public static function start(): void
    {
        self::$files = [
            'switches' => fopen(@{switches}, 're'),
            'limits' => fopen(@{limits}, 're'),
            'trace' => fopen(@{trace}, 'ae'),
            'overruns' => fopen(@{overruns}, 'ae'),
        ];
        self::reload();
        register_shutdown_function(static function (): void {
            // The table ends in a spare unit, which is traced when all are.
            if (substr(self::$switches, -2) === "\0\0") {
                self::trace("load\t" . implode("\nload\t", get_included_files()));
            }
        });
    }

    /** Reads the switches and the limits again, and forgets all passes so far. */
    public static function reload(): void
    {
        [self::$switches, self::$limits] = [self::read(self::$files['switches']), self::read(self::$files['limits'])];
        self::$picks = [];
        self::$granted = self::$fuel = array_fill(0, @{counters}, 0);
    }

    /** Each test has all the passes that have been granted so far. */
    public static function refuel(): void
    {
        self::$fuel = self::$granted;
        if (self::$hasOverrun) {
            self::$hasOverrun = false;
            ftruncate(self::$files['overruns'], 0);
        }
    }

    /** @param resource $file */
    public static function read($file): string
    {
        stream_set_read_buffer($file, 0);
        rewind($file);

        return (string) stream_get_contents($file);
    }

    /** @return resource[] */
    public static function files(): array
    {
        return array_values(self::$files);
    }

    public static function trace(string $line): void
    {
        fwrite(self::$files['trace'], "$line\n");
    }

    public static function pick(int $unit): int
    {
        $pick = unpack('S', self::$switches, $unit * 2)[1];
        if ($pick === 0) {
            self::trace((string) $unit);
        }

        return self::$picks[$unit] = $pick ?: 1;
    }

    /** A counter's first grant is its limit. Each later one is reported, and is a quarter of all before it. */
    public static function grant(int $counter): void
    {
        [$granted, $limit] = [self::$granted[$counter], (int) unpack('d', self::$limits, $counter * 8)[1]];
        $passes = $granted === 0 ? $limit : 0;
        if ($passes === 0) {
            self::$hasOverrun = $limit > 0;
            $passes = intdiv($granted, 4) + 1;
            fwrite(self::$files['overruns'], "$counter $passes\n");
        }
        [self::$granted[$counter], self::$fuel[$counter]] = [$granted + $passes, $passes - 1];
    }
}

// A test in a process of its own may have been given the constants of the process that started it.
defined('MUTATE_RUNTIME') || define('MUTATE_RUNTIME', true);
MutateRuntime::start();
