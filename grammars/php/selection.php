<?php

declare(strict_types=1);

use PHPUnit\Framework\TestCase;
use PHPUnit\Framework\TestSuite;

/** Narrows a collected suite to some of its tests. A fork touches only those, since what it touches is copied. */
final class MutateSelection
{
    /** @var array<string, TestCase[]> */
    private array $byName = [];
    /** @var array<int, array{TestSuite, int}> The suite that holds each test or suite, and its position, by object id. */
    private array $places = [];
    /** @var array[] Keeps what is dropped alive, so that no destructor runs. */
    private array $lists = [];

    private TestSuite $root;

    public function __construct(TestSuite $root)
    {
        $this->root = $root;
        for ($waiting = [$root]; $suite = array_pop($waiting);) {
            foreach ($this->lists[] = $suite->tests() as $position => $test) {
                $this->places[spl_object_id($test)] = [$suite, $position];
                if ($test instanceof TestSuite) {
                    $waiting[] = $test;
                } elseif ($test instanceof TestCase) {
                    $this->byName[self::name($test)][] = $test;
                }
            }
        }
    }

    /** As PHPUnit prints it. */
    public static function name(TestCase $test): string
    {
        $name = method_exists($test, 'nameWithDataSet') ? $test->nameWithDataSet() : $test->getName();

        return preg_replace('/[^ -~]/', '?', get_class($test) . "::$name");
    }

    /** @param string[] $names */
    public function keep(array $names): void
    {
        $id = spl_object_id($this->root);
        [$suites, $kept] = [[$id => $this->root], [$id => []]];
        foreach ($this->withDependencies($names) as $test) {
            for (; [$suite, $position] = $this->places[spl_object_id($test)] ?? null; $test = $suite) {
                $suites[spl_object_id($suite)] = $suite;
                $kept[spl_object_id($suite)][$position] = $test;
            }
        }
        foreach ($kept as $id => $tests) {
            ksort($tests);
            $suites[$id]->setTests(array_values($tests));
        }
    }

    /**
     * @param string[] $names
     * @return TestCase[]
     */
    private function withDependencies(array $names): array
    {
        [$wanted, $required] = [[], []];
        while (($name = array_pop($names)) !== null) {
            foreach ($this->byName[$name] ?? [] as $test) {
                $wanted[] = $test;
                foreach ($test->requires() as $dependency) {
                    $target = preg_replace('/::class$/', '::', $dependency->getTarget());
                    if (!isset($required[$target])) {
                        $required[$target] = true;
                        array_push($names, ...preg_grep('/^' . preg_quote($target, '/') . '\b/', array_keys($this->byName)));
                    }
                }
            }
        }

        return $wanted;
    }
}
