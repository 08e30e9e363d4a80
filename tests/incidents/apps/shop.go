// SPDX-License-Identifier: MIT
// Goroutines that share a cache, which is filled from Redis: shop PORT REDIS_PORT.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"sync"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var lock sync.Mutex
	var cached string

	redis := must(net.Dial("tcp", "127.0.0.1:"+os.Args[2]))
	replies := bufio.NewReader(redis)

	http.HandleFunc("/hello", func(reply http.ResponseWriter, _ *http.Request) {
		lock.Lock()
		defer lock.Unlock()
		fmt.Fprint(reply, cached)
	})
	http.HandleFunc("/refresh", func(_ http.ResponseWriter, request *http.Request) {
		lock.Lock()
		defer lock.Unlock()
		fmt.Fprintf(redis, "DEBUG SLEEP %s\r\n", request.URL.RawQuery)
		cached = must(replies.ReadString('\n'))
	})

	news := make(chan string)
	http.HandleFunc("/poll/", func(reply http.ResponseWriter, request *http.Request) {
		select {
		case item := <-news:
			fmt.Fprint(reply, item)
		case <-time.After(must(time.ParseDuration(path.Base(request.URL.Path) + "ms"))):
			fmt.Fprint(reply, "timeout")
		}
	})
	http.HandleFunc("/publish", func(http.ResponseWriter, *http.Request) { news <- "news" })

	listener := must(net.Listen("tcp", "127.0.0.1:"+os.Args[1]))
	fmt.Println("listening")
	log.Fatal(http.Serve(listener, nil))
}
