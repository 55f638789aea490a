<?php

// Stands in for the user's bootstrap: loads it, then asks PHPUnit to tell us of its tests.
// In a test's own process there is no parent, and only the first part applies.

$mutateWrites = class_exists('MutateWarm', false) ? MutateWarm::beforeBootstrap() : null;
if (getenv('MUTATE_BOOTSTRAP')) {
    require_once getenv('MUTATE_BOOTSTRAP');
}

if ($mutateWrites !== null) {
    MutateWarm::afterBootstrap($mutateWrites);
    if (class_exists(PHPUnit\Event\Facade::class)) {
        $mutateEvents = PHPUnit\Event\Facade::instance();
        $mutateEvents->registerSubscriber(new class () implements PHPUnit\Event\TestRunner\ExecutionStartedSubscriber {
            public function notify(PHPUnit\Event\TestRunner\ExecutionStarted $event): void
            {
                MutateWarm::beforeTests();
            }
        });
        MutateWarm::isTracing() && $mutateEvents->registerSubscribers(
            new class () implements PHPUnit\Event\Test\PreparationStartedSubscriber {
                public function notify(PHPUnit\Event\Test\PreparationStarted $event): void
                {
                    MutateWarm::beforeTest();
                }
            },
            new class () implements PHPUnit\Event\Test\FinishedSubscriber {
                public function notify(PHPUnit\Event\Test\Finished $event): void
                {
                    MutateWarm::afterTest();
                }
            },
        );
    } else {
        // PHPUnit 9 has read its arguments by now, so the listener goes straight to its command.
        $mutateHook = new class () implements PHPUnit\Framework\TestListener {
            use PHPUnit\Framework\TestListenerDefaultImplementation;

            private bool $hasBegun = false;

            public function startTestSuite(PHPUnit\Framework\TestSuite $suite): void
            {
                if (!$this->hasBegun) {
                    $this->hasBegun = true;
                    MutateWarm::beforeTests();
                }
            }

            public function startTest(PHPUnit\Framework\Test $test): void
            {
                MutateWarm::isTracing() && MutateWarm::beforeTest();
            }

            public function endTest(PHPUnit\Framework\Test $test, float $time): void
            {
                MutateWarm::isTracing() && MutateWarm::afterTest();
            }
        };
        (function () use ($mutateHook): void {
            $this->arguments['listeners'][] = $mutateHook;
        })->call(MutateWarm::onStack(PHPUnit\TextUI\Command::class));
    }
}
unset($mutateWrites, $mutateEvents, $mutateHook);
