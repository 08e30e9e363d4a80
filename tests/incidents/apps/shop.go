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
	"sync"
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

	http.HandleFunc("/price", func(reply http.ResponseWriter, _ *http.Request) {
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

	listener := must(net.Listen("tcp", "127.0.0.1:"+os.Args[1]))
	fmt.Println("listening")
	log.Fatal(http.Serve(listener, nil))
}
