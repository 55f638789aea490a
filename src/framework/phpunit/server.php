<?php

declare(strict_types=1);

/** Runs before PHPUnit's own script, and becomes the fork server. Each child goes on as the command line would. */
final class MutateServer
{
    public static MutatePreload $preload;

    public static function start(string $folder): void
    {
        // PHP processes that the tests start are not servers.
        $folders = substr((string) getenv('PHP_INI_SCAN_DIR'), 0, -strlen(":$folder"));
        putenv($folders === '' ? 'PHP_INI_SCAN_DIR' : "PHP_INI_SCAN_DIR=$folders");
        putenv('MUTATE_SERVER');
        unset($_SERVER['PHP_INI_SCAN_DIR'], $_SERVER['MUTATE_SERVER'], $_ENV['PHP_INI_SCAN_DIR'], $_ENV['MUTATE_SERVER']);
        require getenv('MUTATE_SWITCH_RUNTIME');
        foreach (['fork', 'preload', 'selection', 'hooks'] as $script) {
            require "$folder/$script.php";
        }
        self::$preload = new MutatePreload();
        self::takeOverBootstrap($folder);
        MutateFork::serve($folder, [self::$preload, 'byFile']);
    }

    /** Our bootstrap loads the user's, and is the one place where every version lets us in. */
    private static function takeOverBootstrap(string $folder): void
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
        $order = implode(' ', $arguments);
        if ($files && !in_array('--no-configuration', $arguments, true)) {
            $document = new DOMDocument();
            $document->load(reset($files));
            $named = $document->documentElement->getAttribute('bootstrap');
            $bootstrap ??= $named === '' ? null : ($named[0] === '/' ? $named : dirname(reset($files)) . "/$named");
            $order .= ' ' . $document->documentElement->getAttribute('executionOrder');
        }
        putenv('MUTATE_BOOTSTRAP=' . ($bootstrap === null ? '' : (realpath($bootstrap) ?: $bootstrap)));
        // A log that is open would be shared by all forks, and checkpoints need the same order in every run.
        $seed = preg_match('/\brandom\b/', $order) && !strpos($order, '--random-order-seed') ? ['--random-order-seed', '1'] : [];
        array_splice($arguments, 1, 0, ['--bootstrap', "$folder/bootstrap.php", '--no-logging', ...$seed]);
        $GLOBALS['argv'] = $_SERVER['argv'] = $arguments;
    }
}

if (getenv('MUTATE_SERVER') !== false) {
    MutateServer::start(getenv('MUTATE_SERVER'));
}
