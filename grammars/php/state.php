<?php

declare(strict_types=1);

/** Tells which static properties, static and global variables, settings and files each test changes. */
final class MutateState
{
    private const FRAMEWORK = '/^(PHPUnit|SebastianBergmann|Composer|DeepCopy|Doctrine\\\\Instantiator|Mutate|Mock_|MockObject_|TestStub_)/';
    /** How much of one value is compared. */
    private const NODES = 400;

    private int $files = 0;
    /** @var array<string, mixed> */
    private array $known = [];
    /** @var array<string, ReflectionProperty|ReflectionFunctionAbstract> */
    private array $holders = [];
    /** @var array<string, string> */
    private array $last = [];

    public function __construct()
    {
        $this->changes();
    }

    /** @return array<string, bool> The places that differ from the last call, and whether each was empty. */
    public function changes(): array
    {
        if ($this->files !== count(get_included_files())) {
            $this->files = count(get_included_files());
            $this->findHolders();
        }
        $values = [
            'environment' => implode("\0", getenv()),
            'settings' => implode("\0", ini_get_all(null, false)),
            'surroundings' => [date_default_timezone_get(), setlocale(LC_ALL, '0'), getcwd(), error_reporting()],
            'files' => implode("\0", [...(array) @scandir('.'), ...(array) @scandir(sys_get_temp_dir())]),
        ];
        foreach ($GLOBALS as $name => $value) {
            $values["\$$name"] = $name === 'GLOBALS' ? null : $value;
        }
        foreach ($this->holders as $place => $holder) {
            $values[$place] = self::read($holder);
        }
        $changes = [];
        foreach ($values as $place => $value) {
            $before = $this->last[$place] ?? '';
            if (($this->last[$place] = self::digest($value)) !== $before) {
                $changes[$place] = $before === '';
            }
        }

        return $changes;
    }

    private function findHolders(): void
    {
        $classes = array_diff_key(array_flip(get_declared_classes()), $this->known);
        $functions = array_diff_key(array_flip(preg_replace('/$/', '()', get_defined_functions()['user'])), $this->known);
        $this->known += $classes + $functions;
        $routines = array_map(fn (string $name): ReflectionFunction => new ReflectionFunction(rtrim($name, '()')), array_keys($functions));
        foreach (preg_grep(self::FRAMEWORK, array_keys($classes), PREG_GREP_INVERT) as $name) {
            $class = new ReflectionClass($name);
            array_push($routines, ...($class->isInternal() ? [] : $class->getMethods()));
            foreach (array_filter($class->getProperties(), fn (ReflectionProperty $one): bool => $one->isStatic()) as $property) {
                $place = "$property->class::\$$property->name";
                if (!isset($this->holders[$place]) && !preg_match(self::FRAMEWORK, $place)) {
                    PHP_VERSION_ID < 80100 && $property->setAccessible(true);
                    $this->holders[$place] = $property;
                    $this->last[$place] = self::digest(self::read($property, true));
                }
            }
        }
        foreach ($routines as $routine) {
            $place = ($routine->class ?? '') . "::$routine->name()";
            if (!preg_match(self::FRAMEWORK, $place) && self::read($routine) !== null) {
                $this->holders[$place] = $routine;
            }
        }
    }

    /** @return mixed Null for a property that has no value yet, or whose constants cannot be found. */
    private static function read(Reflector $holder, bool $asDeclared = false)
    {
        try {
            if ($holder instanceof ReflectionProperty) {
                return $asDeclared ? $holder->getDefaultValue() : $holder->getValue();
            }

            return $holder->getStaticVariables() ?: null;
        } catch (Throwable $unreadable) {
            return null;
        }
    }

    /**
     * Runs none of the project's code, as printing or serialising would. Empty if there are only nulls and empty arrays.
     *
     * @param mixed $value
     */
    private static function digest($value): string
    {
        $text = '';
        for ([$waiting, $next] = [[$value], 0]; $next < count($waiting); $next++) {
            $part = $waiting[$next];
            if (is_array($part) || is_object($part)) {
                $members = is_object($part) ? get_mangled_object_vars($part) : $part;
                $text .= is_object($part) ? spl_object_id($part) . '{' : '';
                $text .= count($members) > self::NODES - count($waiting) ? count($members) . '[' : '';
                array_push($waiting, ...array_values(array_slice($members, 0, self::NODES - count($waiting))));
            } elseif ($part !== null) {
                $text .= crc32(gettype($part) . (is_scalar($part) ? $part : '')) . ',';
            }
        }

        return $text;
    }
}
