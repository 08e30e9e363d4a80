// SPDX-License-Identifier: MIT
// An event loop in front of Redis: node shop.js PORT REDIS_PORT. HTTP/2 is on the next port.

const http = require('http');
const http2 = require('http2');
const net = require('net');

const [port, redisPort] = process.argv.slice(2).map(Number);

// One connection for all requests, as Node's Redis clients have. Each reply is a line.
const redis = net.connect({ host: '127.0.0.1', port: redisPort, noDelay: true });
const awaitingRedis = [];
require('readline').createInterface({ input: redis })
  .on('line', (line) => awaitingRedis.shift()(line));

const polls = new Set();

const routes = {
  visit(reply) {
    awaitingRedis.push(reply);
    redis.write('INCR visits\r\n');
  },
  hello(reply) {
    reply('hello');
  },
  spin(reply, ms) {
    const end = Date.now() + ms;
    let sum = 0;
    while (Date.now() < end) {
      for (let i = 0; i < 1000; i++) sum += Math.sqrt(i);
    }
    reply(String(sum));
  },
  poll(reply, ms) {
    const timer = setTimeout(() => finish('timeout'), ms);
    function finish(text) {
      clearTimeout(timer);
      polls.delete(finish);
      reply(text);
    }
    polls.add(finish);
  },
  publish(reply) {
    polls.forEach((finish) => finish('news'));
    reply('sent');
  },
};

function serve(request, response) {
  const [, route, number] = request.url.split('/');
  routes[route]((text) => response.end(text), Number(number));
}

const server = http.createServer(serve);
server.keepAliveTimeout = server.headersTimeout = server.requestTimeout = 0;
server.listen(port, '127.0.0.1', () =>
  http2.createServer(serve).listen(port + 1, '127.0.0.1', () => console.log('listening')));
