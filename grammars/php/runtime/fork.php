<?php

declare(strict_types=1);

/** Forks on request: as the server, and as a trunk at its checkpoints. `docs/runtime.md` has the protocol. */
final class MutateFork
{
    /** @var array<string, string[]> The values of each word of the request that this process is serving. */
    public static array $request = [];
    /** @var array<string, resource> */
    private static array $files = [];
    /** @var array<string, int> The wanted tests that have yet to end. */
    private static array $wanted = [];
    private static int $ended = 0;
    private static float $clock = 0.0;

    /** Returns only in a child. The server calls `$prepare` before each fork. */
    public static function serve(string $folder, callable $prepare): void
    {
        if (!function_exists('pcntl_fork') || !function_exists('posix_kill')) {
            exit("PHP lacks the pcntl or the posix extension\n");
        }
        foreach (['request', 'server.ask', 'server.answer', 'trunk.ask', 'trunk.answer'] as $name) {
            self::$files[$name] = fopen("$folder/$name", 'r+e');
        }
        self::answerRequests('server', $prepare);
    }

    /** A hook calls this when the project is loaded, and the first test is next. */
    public static function testsAreLoaded(): void
    {
        self::reachCheckpoint();
    }

    public static function testBegins(): void
    {
        if (isset(self::$request['survey'])) {
            MutateRuntime::trace('begin');
            MutateRuntime::$picks = [];
        }
    }

    public static function testFails(string $name, string $message): void
    {
        MutateRuntime::trace("fail\t$name");
        if (isset(self::$request['quick'])) {
            file_put_contents('php://stdout', "\nFailure in $name\n$message\n");
            self::end();
        }
    }

    public static function testEnds(string $group, string $name, string $text = ''): void
    {
        self::$ended++;
        if (isset(self::$request['trunk'])) {
            MutateRuntime::trace(sprintf("end\t%F\t%s\t%s\t%s", microtime(true) - self::$clock, $group, $name, $text));
            MutateRuntime::$picks = isset(self::$request['survey']) ? [] : MutateRuntime::$picks;
        }
        if (isset(self::$wanted[$name])) {
            unset(self::$wanted[$name]);
            self::$wanted || self::stop();
        }
        self::reachCheckpoint();
    }

    private static function reachCheckpoint(): void
    {
        while ((int) (self::$request['until'][0] ?? -1) === self::$ended) {
            isset(self::$request['trunk']) ? self::answerRequests('trunk') : self::stop();
        }
        self::$clock = microtime(true);
    }

    private static function stop(): void
    {
        MutateRuntime::trace('stop');
        self::end();
    }

    /** Unloading PHP's extensions would take longer than most tests. */
    private static function end(): void
    {
        posix_kill(getmypid(), SIGKILL);
    }

    /** Returns in a child, or in a trunk that is to go on. */
    private static function answerRequests(string $role, ?callable $prepare = null): void
    {
        [$here, $offsets, $answer] = [getcwd(), self::offsets(), self::$files["$role.answer"]];
        fwrite($answer, "ready\n");
        while (true) {
            $order = fgets(self::$files["$role.ask"]);
            foreach ($offsets as [$file, $offset]) {
                fseek($file, $offset);
            }
            self::$request = [];
            foreach (array_filter(explode("\n", MutateRuntime::read(self::$files['request']))) as $line) {
                [$word, $value] = explode("\t", "$line\t");
                self::$request[$word][] = $value;
            }
            if ($order === "resume\n") {
                break;
            }
            $prepare && $prepare();
            if (self::fork($answer)) {
                posix_setpgid(0, 0);
                break;
            }
        }
        fwrite($answer, getmypid() . "\n");
        // The folder that this process stands in may have been removed and made again.
        chdir($here);
        clearstatcache(true);
        self::$wanted = array_flip(self::$request['test'] ?? []);
        MutateRuntime::reload();
    }

    /**
     * True in the child. An orphan comes to the supervisor, and any other child's status is reported.
     *
     * @param resource $answer
     */
    private static function fork($answer): bool
    {
        $child = pcntl_fork();
        if ($child < 0) {
            fwrite($answer, "no\n");

            return false;
        }
        if ($child > 0) {
            $hasEnded = pcntl_waitpid($child, $status) === $child;
            isset(self::$request['orphan']) || fwrite($answer, $hasEnded ? "ended $status\n" : "no\n");

            return false;
        }
        if (isset(self::$request['orphan']) && ($orphan = pcntl_fork()) !== 0) {
            $orphan < 0 && fwrite($answer, "no\n");
            self::end();
        }

        return true;
    }

    /**
     * A child that reads an open file, such as the framework's script or its archive, moves the offset for all.
     *
     * @return array{resource, int}[] A handle on each open file, and where it stands.
     */
    private static function offsets(): array
    {
        $offsets = [];
        clearstatcache();
        $ours = array_map(static fn ($file): int => fstat($file)['ino'], [...MutateRuntime::files(), self::$files['request']]);
        foreach (glob('/dev/fd/*') as $path) {
            if (is_file($path) && !in_array(fileinode($path), $ours, true)) {
                $offsets[] = [$file = fopen('php://fd/' . basename($path), 'r'), ftell($file)];
            }
        }

        return $offsets;
    }
}
