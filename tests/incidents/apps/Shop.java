// SPDX-License-Identifier: MIT
// The JDK's HTTP server, whose dispatcher hands requests to a pool: java Shop PORT.

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedList;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

public class Shop {
	static final Object monitor = new Object();
	static final ReentrantLock lock = new ReentrantLock();
	static final List<Object> cache = new LinkedList<>();

	/** Sleeps, and returns the kernel's id of the thread that did. */
	static String sleep(int ms) throws IOException, InterruptedException {
		if (ms == 0)
			return "hello";
		Thread.sleep(ms);
		return Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName().toString();
	}

	static String answer(String route, int number) throws IOException, InterruptedException {
		switch (route) {
		case "synchronized":
			synchronized (monitor) {
				return sleep(number);
			}
		case "reentrant":
			lock.lock();
			try {
				return sleep(number);
			} finally {
				lock.unlock();
			}
		case "fill":
			while (cache.size() < number)
				cache.add(new Object());
			return "filled";
		case "collect":
			System.gc();
			return "collected";
		default:
			throw new IOException("no such route");
		}
	}

	static void serve(HttpExchange exchange) throws IOException {
		String[] words = exchange.getRequestURI().getPath().split("/");
		try (exchange) {
			byte[] body = answer(words[1], Integer.parseInt(words[2])).getBytes();
			exchange.sendResponseHeaders(200, body.length);
			exchange.getResponseBody().write(body);
		} catch (InterruptedException error) {
			throw new IOException(error);
		}
	}

	public static void main(String[] args) throws IOException {
		var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0]));
		HttpServer server = HttpServer.create(address, 0);
		server.createContext("/", Shop::serve);
		server.setExecutor(Executors.newFixedThreadPool(6));
		server.start();
		System.out.println("listening");
	}
}
