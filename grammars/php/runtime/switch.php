<?php

declare(strict_types=1);

/** Tells instrumented code which arm to run, and records what it runs. `docs/runtime.md` has the protocol. */
final class MutateRuntime
{
    /** The depth of the stack is looked at after so many passes. Its limit is that of the spare, last counter. */
    private const SLICE = 1000;
    private const DEPTH = @{counters} - 1;
    private const LEAST_DEPTH = 5000;

    /** @var array<int, int> The arm of each unit that has been passed, where 1 is the original. */
    public static array $picks = [];
    /** @var int[] How many more passes each counter has before it calls `grant`. */
    public static array $fuel = [];
    /** @var array<int, int> */
    private static array $granted = [];
    /** @var array<int, int> The part of each counter's last grant that is not yet its fuel. */
    private static array $reserve = [];
    private static int $deepest = 0;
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
        [self::$picks, self::$granted, self::$fuel] = [[], [], array_fill(0, @{counters}, 0)];
        [self::$reserve, self::$deepest] = [[], self::limit(self::DEPTH)];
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

    /** A counter's first grant is its limit. Each later one is reported, and is a sixteenth of all before it. */
    public static function grant(int $counter): void
    {
        [$granted, $passes] = [self::$granted[$counter] ?? 0, self::$reserve[$counter] ?? 0];
        if ($passes === 0) {
            $passes = $granted === 0 ? self::limit($counter) : 0;
            if ($passes === 0) {
                $passes = intdiv($granted, 16) + 1;
                fwrite(self::$files['overruns'], "$counter $passes\n");
            }
            self::$granted[$counter] = $granted + $passes;
        }
        self::$fuel[$counter] = min($passes, self::SLICE) - 1;
        self::$reserve[$counter] = max($passes - self::SLICE, 0);
        if (self::$granted[$counter] - self::$reserve[$counter] > self::SLICE) {
            self::reportDepth();
        }
    }

    private static function limit(int $counter): int
    {
        return (int) unpack('d', self::$limits, $counter * 8)[1];
    }

    /** PHP's stack has no end, and a recursion may get so slow that it never reaches the limit on calls. */
    private static function reportDepth(): void
    {
        $depth = count(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS));
        $isMeasuring = self::limit(self::DEPTH) === 0;
        if ($depth > self::$deepest && ($isMeasuring || $depth > self::LEAST_DEPTH)) {
            fwrite(self::$files['overruns'], self::DEPTH . ' ' . ($depth - self::$deepest) . "\n");
            self::$deepest = $depth;
        }
    }
}

require_once @{observer};
// A test in a process of its own may have been given the constants of the process that started it.
defined('MUTATE_RUNTIME') || define('MUTATE_RUNTIME', true);
MutateRuntime::start();
