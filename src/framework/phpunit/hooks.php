<?php

declare(strict_types=1);

use PHPUnit\Event;
use PHPUnit\Framework;

/** Tells the fork runtime when a test begins, fails and ends, and leaves out the tests that it does not want. */
final class MutateHooks
{
    public static function register(): void
    {
        class_exists(Event\Facade::class) ? self::subscribe() : self::listen();
    }

    /** PHPUnit 10 and later send events. */
    private static function subscribe(): void
    {
        Event\Facade::instance()->registerSubscribers(
            new class () implements Event\TestRunner\ExecutionStartedSubscriber {
                public function notify(Event\TestRunner\ExecutionStarted $event): void
                {
                    MutateHooks::beforeTests(MutateHooks::onStack(Framework\TestSuite::class));
                }
            },
            new class () implements Event\Test\PreparationStartedSubscriber {
                public function notify(Event\Test\PreparationStarted $event): void
                {
                    MutateFork::testBegins();
                }
            },
            new class () implements Event\Test\FailedSubscriber {
                public function notify(Event\Test\Failed $event): void
                {
                    MutateFork::testFails(MutateHooks::name($event->test()), $event->throwable()->description());
                }
            },
            new class () implements Event\Test\ErroredSubscriber {
                public function notify(Event\Test\Errored $event): void
                {
                    MutateFork::testFails(MutateHooks::name($event->test()), $event->throwable()->description());
                }
            },
            new class () implements Event\Test\FinishedSubscriber {
                public function notify(Event\Test\Finished $event): void
                {
                    MutateHooks::afterTest($event->test());
                }
            },
        );
    }

    /** PHPUnit 9 has read its arguments by now, so the listener goes straight to its command. */
    private static function listen(): void
    {
        $listener = new class () implements Framework\TestListener {
            use Framework\TestListenerDefaultImplementation;

            private bool $hasBegun = false;

            public function startTestSuite(Framework\TestSuite $suite): void
            {
                if (!$this->hasBegun) {
                    $this->hasBegun = true;
                    MutateHooks::beforeTests($suite);
                }
            }

            public function startTest(Framework\Test $test): void
            {
                MutateFork::testBegins();
            }

            public function addError(Framework\Test $test, Throwable $error, float $time): void
            {
                MutateFork::testFails(MutateHooks::name($test), get_class($error) . ': ' . $error->getMessage());
            }

            public function addFailure(Framework\Test $test, Framework\AssertionFailedError $error, float $time): void
            {
                MutateFork::testFails(MutateHooks::name($test), Framework\TestFailure::exceptionToString($error));
            }

            public function endTest(Framework\Test $test, float $time): void
            {
                MutateHooks::afterTest($test);
            }
        };
        (function () use ($listener): void {
            $this->arguments['listeners'][] = $listener;
        })->call(self::onStack(PHPUnit\TextUI\Command::class));
    }

    public static function beforeTests(Framework\TestSuite $suite): void
    {
        if (isset(MutateFork::$request['trunk']) || isset(MutateFork::$request['test'])) {
            MutateSelection::index($suite);
        }
        if (isset(MutateFork::$request['trunk'])) {
            MutateServer::$preload->byAutoloader();
        }
        MutateFork::testsAreLoaded();
        if (isset(MutateFork::$request['survey'])) {
            register_shutdown_function([MutateServer::$preload, 'record']);
        }
        if (isset(MutateFork::$request['test'])) {
            MutateSelection::keep($suite, MutateFork::$request['test']);
        }
    }

    public static function afterTest(object $test): void
    {
        $name = self::name($test);
        $text = isset(MutateFork::$request['survey']) ? $name . ' ' . (MutateSelection::$data[$name] ?? '') : '';
        MutateFork::testEnds(strstr("$name::", '::', true), $name, $text);
    }

    /** The name of a test, or of an event's test, as PHPUnit prints it. */
    public static function name(object $test): string
    {
        if ($test instanceof Event\Code\Test) {
            $name = $test->isTestMethod() ? $test->className() . '::' . $test->name() : $test->name();
        } elseif ($test instanceof Framework\TestCase) {
            $name = get_class($test) . '::' . (method_exists($test, 'nameWithDataSet') ? $test->nameWithDataSet() : $test->getName());
        } else {
            $name = method_exists($test, 'getName') ? $test->getName() : get_class($test);
        }

        return self::readable($name);
    }

    /** A name on one line, in UTF-8. Pest's are made of the class and the method that it generates for a description. */
    public static function readable(string $name): string
    {
        if (preg_match('/^P\\\\(.*::)__pest_evaluable__?(\S*)(.*)/s', $name, $parts)) {
            $name = $parts[1] . strtr($parts[2], ['__→_' => ' → ', '__' => '_', '_' => ' ']) . $parts[3];
        }

        return preg_replace('/\p{C}|\p{Zl}|\p{Zp}/u', '?', $name) ?? preg_replace('/[^ -~]/', '?', $name);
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
