<?php
// SPDX-License-Identifier: MIT
// Every request belongs to one session, whose file PHP locks. The query is a time to sleep, in ms.

session_id('shopper');
session_start();
if ($ms = (int) $_SERVER['QUERY_STRING']) {
    usleep($ms * 1000);
}
$body = (string) getmypid();
header('Content-Length: ' . strlen($body));
echo $body;
