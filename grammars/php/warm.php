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
    private static MutatePreload $preload;
    private static ?MutateState $state = null;
    private static MutateSelection $selection;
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
        require __DIR__ . '/preload.php';
        self::$preload = new MutatePreload();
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
        [$loaded, $here, $files] = [array_flip(get_included_files()), getcwd(), self::openFiles()];
        $holdsFramework = self::$isLate;
        $ask = fopen(self::$folder . '/ask', 'r');
        $answer = fopen(self::$folder . '/answer', 'w');
        fwrite($answer, "ready\n");
        while (fgets($ask) !== false) {
            self::$request = [];
            foreach ($files as [$handle, $position]) {
                fseek($handle, $position);
            }
            foreach (file(self::$folder . '/request', FILE_IGNORE_NEW_LINES) as $line) {
                [$word, $value] = explode("\t", $line, 2);
                self::$request[$word][] = $value;
            }
            if (!$holdsFramework && isset(self::$request['surveyed'])) {
                self::$preload->byFile();
                [$holdsFramework, $loaded] = [true, array_flip(get_included_files())];
            }
            $first = $isSafe && !array_intersect_key(array_flip(self::$request['file'] ?? []), $loaded) ? pcntl_fork() : -1;
            $isHasty = isset(self::$request['hasty']);
            if ($first < 0) {
                fwrite($answer, "no\n");
            } elseif ($first > 0) {
                $isHasty && fwrite($answer, "$first\n");
                pcntl_waitpid($first, $status);
            } elseif (!$isHasty && ($child = pcntl_fork()) !== 0) {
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

    /**
     * A child that reads one of these, such as PHPUnit's script or its archive, moves the position for all.
     *
     * @return array{resource, int}[] A handle on each, and where it stands.
     */
    private static function openFiles(): array
    {
        $numbers = array_filter(scandir('/dev/fd'), fn (string $number): bool => is_file("/dev/fd/$number"));

        return array_map(fn (string $number): array => [$handle = fopen("php://fd/$number", 'r'), ftell($handle)], $numbers);
    }

    /** Leaves out the handles of our own output, of which PHPUnit opens several. */
    private static function descriptors(): int
    {
        clearstatcache();

        return count(array_filter(scandir('/dev/fd'), fn (string $number): bool => @fileinode("/dev/fd/$number") !== fileinode('/dev/fd/1')));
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
        require_once __DIR__ . '/selection.php';
        if (self::$isLate) {
            self::$selection = new MutateSelection($suite);
            self::$preload->byAutoloader();
            self::serve();
        }
        self::trace('loaded');
        if (isset(self::$request['survey'])) {
            require_once __DIR__ . '/state.php';
            self::$state = new MutateState();
            register_shutdown_function([self::$preload, 'note']);
        }
        if (isset(self::$request['test'])) {
            self::$selection ??= new MutateSelection($suite);
            self::$selection->keep(self::$request['test']);
        }
        if (isset(self::$request['hasty'])) {
            // Unloading PHP's extensions takes longer than most tests. Registered twice, this runs last.
            register_shutdown_function('register_shutdown_function', static fn (): bool => posix_kill(getmypid(), SIGKILL));
        }
    }

    public static function beforeTest(): void
    {
        $test = self::onStack(PHPUnit\Framework\TestCase::class);
        self::trace("begin\t" . ($test ? get_class($test) . "\t" . MutateSelection::name($test) : "\tother tests"));
        if ($test && self::$state) {
            $data = method_exists($test, 'providedData') ? $test->providedData() : $test->getProvidedData();
            self::trace("text\t" . preg_replace('/\s/', ' ', substr(implode(' ', array_filter($data, 'is_scalar')), 0, 400)));
        }
        self::$began = microtime(true);
    }

    public static function afterTest(): void
    {
        $seconds = microtime(true) - (self::$began ?? microtime(true));
        foreach (self::$state ? self::$state->changes() : [] as $place => $wasEmpty) {
            self::trace(($wasEmpty ? "fills\t" : "changes\t") . preg_replace('/[^ -~]/', '?', $place));
        }
        self::trace(sprintf("end\t%F", $seconds));
    }

    private static function trace(string $line): void
    {
        if (self::isTracing()) {
            error_log((class_exists('MutateProbe', false) ? MutateProbe::take() : '') . "$line\n", 3, self::$request['trace'][0]);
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
}

if (getenv('MUTATE_WARM') !== false) {
    MutateWarm::start(getenv('MUTATE_WARM'));
}
