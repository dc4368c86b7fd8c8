package sortless;

import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;

/** Why a task or a request failed. */
final class Failure extends RuntimeException {
  /** The error as the program encoded it. It is empty if the program did not raise it. */
  private final byte[] fault;

  Failure(String message, byte[] fault) {
    super(message, null, false, false);
    this.fault = fault;
  }

  /** The one among the causes of {@code thrown}, or else its message with no stack trace. */
  static Failure of(Throwable thrown) {
    for (var cause = thrown; cause != null; cause = cause.getCause()) {
      if (cause instanceof Failure own) {
        return own;
      }
    }
    var lines = (thrown instanceof ExecutionException ? thrown.getCause() : thrown).toString().lines();
    return new Failure(lines.takeWhile(line -> !line.startsWith("\tat ")).collect(Collectors.joining("\n")), new byte[0]);
  }

  void writeTo(Wire wire) {
    wire.put("failed").put(getMessage()).put(fault).flush();
  }
}
