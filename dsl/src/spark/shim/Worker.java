package sortless;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.ServerSocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.apache.commons.io.FileUtils;
import org.apache.spark.SparkFiles;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;
import org.slf4j.LoggerFactory;
import scala.Product2;
import scala.Tuple2;

/**
 * A copy of the program on an executor. It follows the journal from stage to stage and never goes back, so
 * a task of an earlier stage gets a new one. It ends when its connections close, as they do with this JVM.
 */
final class Worker {
  static final String PROGRAM = "sortless-program", LAUNCHER = "sortless-launcher";
  private static final int LINES_KEPT = 10;
  private static final List<Worker> IDLE = new ArrayList<>();

  private final Process process;
  private final ArrayDeque<String> lastLines = new ArrayDeque<>();
  private final CompletableFuture<Void> silent = new CompletableFuture<>();
  private final Wire control;
  /** The pieces of the journal that it has been given. */
  private int position;
  private boolean hasReported;

  static Worker take(Stage.Program program) {
    synchronized (IDLE) {
      IDLE.removeIf(worker -> !worker.process.isAlive());
      var behind = IDLE.stream().filter(worker -> worker.position <= program.journal().size());
      var nearest = behind.max(Comparator.comparing(worker -> worker.position));
      if (nearest.isPresent()) {
        IDLE.remove(nearest.get());
        return nearest.get();
      }
      if (!IDLE.isEmpty()) {
        IDLE.remove(0).process.destroyForcibly();
      }
    }
    try {
      return new Worker(program);
    } catch (IOException cause) {
      throw new UncheckedIOException("cannot start the program on an executor: " + cause, cause);
    }
  }

  private Worker(Stage.Program program) throws IOException {
    // A socket's path may have about 100 bytes, and an executor's own folders often have more.
    Path home = Files.createTempDirectory(Path.of("/tmp"), "sortless-"), socket = home.resolve("socket");
    Path scratch = Files.createTempDirectory(Path.of(SparkFiles.getRootDirectory()), "sortless-");
    // An executor that is stopped does not wait for the program to end.
    home.toFile().deleteOnExit();
    socket.toFile().deleteOnExit();
    var command = new ProcessBuilder("/bin/sh", SparkFiles.get(LAUNCHER), Path.of(SparkFiles.get(PROGRAM)).toAbsolutePath().toString());
    command.environment().put("SORTLESS_EXECUTOR", socket.toString());
    command.environment().put("TMPDIR", scratch.toAbsolutePath().toString());
    var server = Wire.listen(socket);
    process = command.redirectErrorStream(true).start();
    process.getOutputStream().close();
    Wire.background(() -> watch(server, List.of(home, scratch)));
    try {
      control = new Wire(server.accept());
    } catch (IOException ended) {
      throw died();
    }
    Wire.background(() -> Wire.serve(server, wire -> wire.answer(new HadoopFiles(wire, () -> program.hadoop().value().value()))));
  }

  /** Logs what it prints, and clears up after it. */
  private void watch(ServerSocketChannel server, List<Path> folders) {
    try (server; var lines = process.inputReader().lines()) {
      lines.forEach(line -> {
        LoggerFactory.getLogger(Worker.class).info(line);
        synchronized (lastLines) {
          lastLines.add(line);
          if (lastLines.size() > LINES_KEPT) {
            lastLines.remove();
          }
        }
      });
      process.onExit().join();
    } catch (IOException | UncheckedIOException destroyed) {
      // Destroying a process closes its output.
    }
    folders.forEach(folder -> FileUtils.deleteQuietly(folder.toFile()));
    silent.complete(null);
  }

  private Failure died() {
    if (!Thread.currentThread().isInterrupted()) {
      silent.copy().completeOnTimeout(null, 2, TimeUnit.SECONDS).join();
    }
    int status = process.destroyForcibly().onExit().join().exitValue();
    synchronized (lastLines) {
      String printed = lastLines.isEmpty() ? "" : ". It printed:\n" + String.join("\n", lastLines);
      return new Failure("on an executor, the program ended with status " + status + " before its task was done" + printed, new byte[0]);
    }
  }

  /** It takes all its input before it gives any output, so one thread can do both. */
  Iterator<Product2<Integer, byte[]>> run(Stage.Program program, Stage.Task task, TaskContext context) {
    hasReported = false;
    context.addTaskCompletionListener((TaskCompletionListener) ended -> release());
    try {
      program.journal().subList(position, program.journal().size()).forEach(piece -> control.putRaw(piece.value()));
      position = program.journal().size();
      control.put("task").put(task.index());
      for (var input : task.inputs()) {
        input.read(context).forEachRemaining(control::put);
        control.put(0);
      }
      control.flush();
    } catch (Wire.Broken gone) {
      throw died();
    }
    return Stream.generate(() -> next(program)).takeWhile(Objects::nonNull).iterator();
  }

  private Product2<Integer, byte[]> next(Stage.Program program) {
    try {
      switch (control.text()) {
        case "parcel":
          return new Tuple2<>(control.count(), control.bytes());
        case "report":
          program.reports().add(control.bytes());
          hasReported = true;
          return null;
        default:
          throw new Failure(control.text(), control.bytes());
      }
    } catch (Wire.Broken gone) {
      throw died();
    }
  }

  private void release() {
    if (hasReported) {
      synchronized (IDLE) {
        IDLE.add(this);
      }
    } else {
      process.destroyForcibly();
      control.close();
    }
  }
}
