<?php

// Stands in for the user's bootstrap: loads it, then asks PHPUnit to tell us of its tests.
// In a test's own process there is no server, and only the first part applies.

if (getenv('MUTATE_BOOTSTRAP')) {
    require_once getenv('MUTATE_BOOTSTRAP');
}

if (class_exists('MutateServer', false) && isset(MutateServer::$preload)) {
    MutateHooks::register();
}
