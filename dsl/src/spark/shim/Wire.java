package sortless;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.concurrent.Callable;
import java.util.function.Consumer;

/** A connection to the Rust program. wire.rs says what crosses it. */
final class Wire implements AutoCloseable {
  private static final int BUFFER_BYTES = 64 << 10;

  /** The other end has gone. */
  static final class Broken extends RuntimeException {
    Broken(Exception cause) {
      super(cause);
    }
  }

  private final SocketChannel channel;
  private final DataInputStream in;
  private final DataOutputStream out;

  Wire(SocketChannel channel) {
    this.channel = channel;
    in = new DataInputStream(new BufferedInputStream(Channels.newInputStream(channel), BUFFER_BYTES));
    out = new DataOutputStream(new BufferedOutputStream(Channels.newOutputStream(channel), BUFFER_BYTES));
  }

  static ServerSocketChannel listen(Path socket) throws IOException {
    return ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(UnixDomainSocketAddress.of(socket));
  }

  /** Gives each connection a thread, until the server is closed. */
  static void serve(ServerSocketChannel server, Consumer<Wire> handler) {
    try {
      while (true) {
        var wire = new Wire(server.accept());
        background(() -> {
          try (wire) {
            handler.accept(wire);
          } catch (Broken hungUp) {
            // That is how a connection ends.
          }
        });
      }
    } catch (IOException closed) {
      // And that is how a server does.
    }
  }

  static void background(Runnable work) {
    var thread = new Thread(work, "sortless");
    thread.setDaemon(true);
    thread.start();
  }

  private static <T> T orBroken(Callable<T> call) {
    try {
      return call.call();
    } catch (Exception cause) {
      throw new Broken(cause);
    }
  }

  long number() {
    return orBroken(in::readLong);
  }

  int count() {
    return Math.toIntExact(number());
  }

  byte[] bytes() {
    var bytes = new byte[count()];
    return orBroken(() -> {
      in.readFully(bytes);
      return bytes;
    });
  }

  String text() {
    return new String(bytes(), StandardCharsets.UTF_8);
  }

  Wire put(long number) {
    return orBroken(() -> {
      out.writeLong(number);
      return this;
    });
  }

  Wire put(byte[] bytes) {
    return put(bytes.length).putRaw(bytes);
  }

  Wire put(String text) {
    return put(text.getBytes(StandardCharsets.UTF_8));
  }

  /** Passes on fields that the program has framed itself. */
  Wire putRaw(byte[] bytes) {
    return orBroken(() -> {
      out.write(bytes);
      return this;
    });
  }

  void flush() {
    orBroken(() -> {
      out.flush();
      return this;
    });
  }

  interface Handler {
    /** Reads the whole of a request, and puts its answer. */
    void answer(String request) throws Exception;
  }

  /** Answers requests until the program hangs up, or one fails. */
  void answer(Handler handler) {
    try {
      while (true) {
        handler.answer(text());
        flush();
      }
    } catch (Broken hungUp) {
      throw hungUp;
    } catch (Exception | LinkageError failure) {
      Failure.of(failure).writeTo(this);
    }
  }

  @Override
  public void close() {
    try {
      channel.close();
    } catch (IOException cause) {
      throw new UncheckedIOException(cause);
    }
  }
}
