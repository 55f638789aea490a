<?php

declare(strict_types=1);

/** Loads once, in a parent, the parts of the framework that each child would load again. */
final class MutatePreload
{
    private const FRAMEWORK = '/^(PHPUnit|SebastianBergmann)\\\\[\w\\\\]+$/';
    private const ON_FAILURE = [
        PHPUnit\Framework\ExpectationFailedException::class,
        PHPUnit\Util\Filter::class,
        PHPUnit\Util\ExcludeList::class,
        SebastianBergmann\Comparator\ComparisonFailure::class,
        SebastianBergmann\Diff\Differ::class,
        SebastianBergmann\Diff\Output\UnifiedDiffOutputBuilder::class,
        SebastianBergmann\Exporter\Exporter::class,
    ];
    /** Stands for the worker's copy, so that all workers can use one list of files. */
    private const COPY = "\0";

    private string $listFile;
    private string $copy;
    private bool $hasLoadedFiles = false;

    public function __construct()
    {
        [$this->listFile, $this->copy] = [getenv('MUTATE_PRELOAD') . '-php', (string) getenv('MUTATE_COPY')];
    }

    /** Records the file of each part that the tests have used, and of those that report a failure. */
    public function record(): void
    {
        array_map('class_exists', self::ON_FAILURE);
        $files = [];
        foreach (preg_grep(self::FRAMEWORK, [...get_declared_interfaces(), ...get_declared_traits(), ...get_declared_classes()]) as $name) {
            $files[$name] = str_replace($this->copy, self::COPY, (string) (new ReflectionClass($name))->getFileName());
        }
        file_put_contents($this->listFile . getmypid(), serialize($files));
        rename($this->listFile . getmypid(), $this->listFile);
    }

    public function byAutoloader(): void
    {
        array_map('class_exists', array_keys($this->recorded()));
        // Without this, each child would collect the garbage that the parent has left, and so copy its pages.
        gc_collect_cycles();
    }

    /** Before PHPUnit's script has run. An archive, or a project that is part of the framework, is left to the children. */
    public function byFile(): void
    {
        if ($this->hasLoadedFiles || !$this->recorded()) {
            return;
        }
        $this->hasLoadedFiles = true;
        $files = str_replace(self::COPY, $this->copy, $this->recorded());
        $isInstalled = fn (string $file): bool => $file[0] === '/' && (strpos($file, $this->copy) !== 0 || strpos($file, '/vendor/'));
        $files = array_filter($files, 'is_file');
        if (array_filter($files, $isInstalled) === $files) {
            spl_autoload_register($load = static fn (string $name): bool => isset($files[$name]) && require_once $files[$name]);
            array_map('class_exists', array_keys($files));
            spl_autoload_unregister($load);
        }
    }

    /** @return array<string, string> */
    private function recorded(): array
    {
        clearstatcache();

        return is_file($this->listFile) ? unserialize(file_get_contents($this->listFile)) : [];
    }
}
