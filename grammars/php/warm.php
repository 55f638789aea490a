<?php

declare(strict_types=1);

/**
 * Runs before PHPUnit's own script, and forks a child for each mutant. The child goes on as PHPUnit's
 * command line would. An early parent forks before anything of the project is loaded; a late one
 * when the tests have been collected, and only for files that it has not loaded.
 */
final class MutateWarm
{
    private static string $folder;
    private static bool $isLate;
    /** @var array<string, string[]> The values of each word of the request. */
    private static array $request = [];
    private static int $descriptors;
    private static bool $hasEffects = false;
    private static float $began;

    public static function start(string $folder): void
    {
        if (!function_exists('pcntl_fork') || !function_exists('posix_kill')) {
            exit("PHP lacks the pcntl or the posix extension\n");
        }
        self::$folder = $folder;
        self::$isLate = getenv('MUTATE_LATE') !== false;
        // PHP processes that the tests start are not parents.
        $folders = substr((string) getenv('PHP_INI_SCAN_DIR'), 0, -strlen(":$folder"));
        putenv($folders === '' ? 'PHP_INI_SCAN_DIR' : "PHP_INI_SCAN_DIR=$folders");
        putenv('MUTATE_WARM');
        unset($_SERVER['PHP_INI_SCAN_DIR'], $_SERVER['MUTATE_WARM'], $_ENV['PHP_INI_SCAN_DIR'], $_ENV['MUTATE_WARM']);
        self::takeOverBootstrap();
        if (!self::$isLate) {
            self::serve();
        }
    }

    /** Our bootstrap loads the user's, and is the one place where every version lets us in. */
    private static function takeOverBootstrap(): void
    {
        $arguments = $_SERVER['argv'];
        $take = static function (string $pattern, bool $remove) use (&$arguments): ?string {
            foreach ($arguments as $index => $word) {
                if (preg_match("/^(?:$pattern)(?:=(.*))?$/", $word, $found)) {
                    $value = $found[1] ?? $arguments[$index + 1];
                    array_splice($arguments, $index, $remove ? (isset($found[1]) ? 1 : 2) : 0);

                    return $value;
                }
            }

            return null;
        };
        $bootstrap = $take('--bootstrap', true);
        $given = $take('--configuration|-c', false) ?? '.';
        $files = array_filter([$given, "$given/phpunit.xml", "$given/phpunit.dist.xml", "$given/phpunit.xml.dist"], 'is_file');
        if ($bootstrap === null && $files && !in_array('--no-configuration', $arguments, true)) {
            $document = new DOMDocument();
            $document->load(reset($files));
            $named = $document->documentElement->getAttribute('bootstrap');
            $bootstrap = $named === '' ? null : ($named[0] === '/' ? $named : dirname(reset($files)) . "/$named");
        }
        putenv('MUTATE_BOOTSTRAP=' . ($bootstrap === null ? '' : (realpath($bootstrap) ?: $bootstrap)));
        array_splice($arguments, 1, 0, ['--bootstrap', self::$folder . '/bootstrap.php']);
        $GLOBALS['argv'] = $_SERVER['argv'] = $arguments;
    }

    /** Returns only in a child. */
    private static function serve(): void
    {
        // A connection that the project has opened would be shared by all children.
        $isSafe = !self::$isLate || !self::$hasEffects && self::descriptors() <= self::$descriptors;
        [$loaded, $here] = [array_flip(get_included_files()), getcwd()];
        $ask = fopen(self::$folder . '/ask', 'r');
        $answer = fopen(self::$folder . '/answer', 'w');
        fwrite($answer, "ready\n");
        while (fgets($ask) !== false) {
            self::$request = [];
            foreach (file(self::$folder . '/request', FILE_IGNORE_NEW_LINES) as $line) {
                [$word, $value] = explode("\t", $line, 2);
                self::$request[$word][] = $value;
            }
            $between = $isSafe && !array_intersect_key(array_flip(self::$request['file'] ?? []), $loaded) ? pcntl_fork() : -1;
            if ($between < 0) {
                fwrite($answer, "no\n");
            } elseif ($between > 0) {
                pcntl_waitpid($between, $status);
            } elseif (($child = pcntl_fork()) !== 0) {
                // Orphaned, the child comes to the supervisor, which reads its exit status.
                fwrite($answer, $child > 0 ? "$child\n" : "no\n");
                posix_kill(getmypid(), SIGKILL);
            } else {
                fclose($ask);
                fclose($answer);
                posix_setpgid(0, 0);
                // A mutant may have deleted the folder that the parent stands in.
                chdir($here);
                clearstatcache(true);

                return;
            }
        }
        posix_kill(getmypid(), SIGKILL);
    }

    private static function descriptors(): int
    {
        return count(scandir('/dev/fd'));
    }

    private static function writes(): string
    {
        return implode(preg_grep('/^syscw/', (array) @file('/proc/self/io')));
    }

    /** Null in a test's own process, which loads this file again. */
    public static function beforeBootstrap(): ?string
    {
        self::$descriptors = self::descriptors();

        return isset(self::$folder) ? self::writes() : null;
    }

    /** A bootstrap that writes anything may be preparing state that each run needs afresh. */
    public static function afterBootstrap(string $writes): void
    {
        self::$hasEffects = self::writes() !== $writes;
    }

    public static function isTracing(): bool
    {
        return isset(self::$request['trace']);
    }

    public static function beforeTests(): void
    {
        $suite = self::onStack(PHPUnit\Framework\TestSuite::class);
        $tests = self::$isLate ? self::index($suite) : null;
        if (self::$isLate) {
            self::serve();
        }
        self::trace('loaded');
        if (isset(self::$request['test'])) {
            self::keep($suite, self::withDependencies($tests ?? self::index($suite)));
        }
        if (isset(self::$request['hasty'])) {
            // Unloading PHP's extensions takes longer than most tests. Registered twice, this runs last.
            register_shutdown_function('register_shutdown_function', static function (): void {
                file_put_contents('php://stdout', "\nmutate: done\n");
                posix_kill(getmypid(), SIGKILL);
            });
        }
    }

    public static function beforeTest(): void
    {
        $test = self::onStack(PHPUnit\Framework\TestCase::class);
        self::trace("begin\t" . ($test ? get_class($test) . "\t" . self::name($test) : "\tother tests"));
        self::$began = microtime(true);
    }

    public static function afterTest(): void
    {
        self::trace(sprintf("end\t%F", microtime(true) - (self::$began ?? microtime(true))));
    }

    private static function trace(string $line): void
    {
        if (self::isTracing()) {
            error_log("$line\n", 3, self::$request['trace'][0]);
            class_exists('MutateProbe', false) && MutateProbe::hit(null);
        }
    }

    public static function onStack(string $class): ?object
    {
        foreach (debug_backtrace() as $frame) {
            foreach ([$frame['object'] ?? null, ...array_values($frame['args'] ?? [])] as $value) {
                if ($value instanceof $class) {
                    return $value;
                }
            }
        }

        return null;
    }

    /** As PHPUnit prints it. */
    private static function name(PHPUnit\Framework\TestCase $test): string
    {
        $name = method_exists($test, 'nameWithDataSet') ? $test->nameWithDataSet() : $test->getName();

        return preg_replace('/[^ -~]/', '?', get_class($test) . "::$name");
    }

    /** @return array<string, PHPUnit\Framework\TestCase[]> By name. */
    private static function index(PHPUnit\Framework\TestSuite $root): array
    {
        $tests = [];
        for ($waiting = [$root]; $test = array_pop($waiting);) {
            if ($test instanceof PHPUnit\Framework\TestSuite) {
                array_push($waiting, ...array_values($test->tests()));
            } elseif ($test instanceof PHPUnit\Framework\TestCase) {
                $tests[self::name($test)][] = $test;
            }
        }

        return $tests;
    }

    /**
     * @param array<string, PHPUnit\Framework\TestCase[]> $tests
     * @return array<int, true> By object id.
     */
    private static function withDependencies(array $tests): array
    {
        [$wanted, $required] = [[], []];
        for ($names = self::$request['test']; ($name = array_pop($names)) !== null;) {
            foreach ($tests[$name] ?? [] as $test) {
                $wanted[spl_object_id($test)] = true;
                foreach ($test->requires() as $dependency) {
                    $target = preg_replace('/::class$/', '::', $dependency->getTarget());
                    if (!isset($required[$target])) {
                        $required[$target] = true;
                        array_push($names, ...preg_grep('/^' . preg_quote($target, '/') . '\b/', array_keys($tests)));
                    }
                }
            }
        }

        return $wanted;
    }

    /** @param array<int, true> $wanted */
    private static function keep(PHPUnit\Framework\TestSuite $suite, array $wanted): bool
    {
        $kept = [];
        // Destroying the others would only touch memory that the parent shares.
        self::$request['dropped'][] = $suite->tests();
        foreach ($suite->tests() as $test) {
            if ($test instanceof PHPUnit\Framework\TestSuite ? self::keep($test, $wanted) : isset($wanted[spl_object_id($test)])) {
                $kept[] = $test;
            }
        }
        $suite->setTests($kept);

        return $kept !== [];
    }
}

if (getenv('MUTATE_WARM') !== false) {
    MutateWarm::start(getenv('MUTATE_WARM'));
}
