<?php

declare(strict_types=1);

use PHPUnit\Framework\TestCase;
use PHPUnit\Framework\TestSuite;

/**
 * Narrows a collected suite to some of its tests. A fork touches only those, since what it touches is copied.
 * The index holds no test, so that each is destroyed when it would be otherwise.
 */
final class MutateSelection
{
    /** @var array<string, string> The plain values in each test's data set. */
    public static array $data = [];
    /** @var array<string, int[]> The positions that lead from the outermost suite to each test. */
    private static array $paths = [];
    /** @var array[] Keeps what is dropped alive, so that no destructor runs. */
    private static array $dropped = [];

    /** @param int[] $path */
    public static function index(TestSuite $suite, array $path = []): void
    {
        foreach ($suite->tests() as $position => $test) {
            if ($test instanceof TestSuite) {
                self::index($test, [...$path, $position]);
            } elseif ($test instanceof TestCase) {
                $name = MutateHooks::name($test);
                $data = method_exists($test, 'providedData') ? $test->providedData() : $test->getProvidedData();
                $plain = array_filter($data, static fn ($value): bool => is_string($value) || is_int($value));
                self::$paths[$name] = [...$path, $position];
                self::$data[$name] = preg_replace('/\s/', ' ', substr(implode(' ', $plain), 0, 400));
            }
        }
    }

    /** @param string[] $names These tests are kept, and those that they depend on. */
    public static function keep(TestSuite $root, array $names): void
    {
        [$suites, $kept, $required] = [['' => $root], ['' => []], []];
        while (($name = array_pop($names)) !== null) {
            [$test, $place] = [$root, ''];
            foreach (self::$paths[$name] ?? [] as $position) {
                $suites[$place] = $test;
                $kept[$place][$position] = $test = $test->tests()[$position];
                $place .= "/$position";
            }
            foreach ($test instanceof TestCase ? $test->requires() : [] as $dependency) {
                $target = preg_replace('/::class$/', '::', MutateHooks::readable($dependency->getTarget()));
                if (!isset($required[$target])) {
                    $required[$target] = true;
                    array_push($names, ...preg_grep('/^' . preg_quote($target, '/') . '\b/', array_keys(self::$paths)));
                }
            }
        }
        foreach ($kept as $place => $tests) {
            ksort($tests);
            self::$dropped[] = $suites[$place]->tests();
            $suites[$place]->setTests(array_values($tests));
        }
    }
}
