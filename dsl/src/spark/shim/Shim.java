package sortless;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.commons.io.FileUtils;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.util.CollectionAccumulator;
import org.apache.spark.util.SerializableConfiguration;
import scala.jdk.javaapi.FutureConverters;

/** Spark's driver, at the orders of a Rust program: {@code Shim FOLDER}. It knows nothing of rows. */
public final class Shim {
  private static final int HEARTBEAT_MILLIS = 50, LOOK_MILLIS = 500, MOST_LOOKS = 20;
  /** What Spark allows a JVM beyond its heap, at the least. */
  private static final long JVM_OVERHEAD_MIB = 384;

  private final Path folder;
  private final List<Broadcast<byte[]>> journal = new CopyOnWriteArrayList<>();
  /** What later stages may read, by number. Spark frees either once nothing depends on it. */
  private final Map<Long, ShuffleDependency<Integer, byte[], byte[]>> shuffles = new ConcurrentHashMap<>();
  private final Map<Long, List<Broadcast<byte[][]>>> shipments = new ConcurrentHashMap<>();
  /** What is fetched lies in this heap until the program has taken it. */
  private final Semaphore fetches = new Semaphore(8);
  private volatile JavaSparkContext spark;
  private volatile CollectionAccumulator<byte[]> reports;
  private volatile Broadcast<SerializableConfiguration> hadoop;

  private Shim(Path folder) {
    this.folder = folder;
  }

  public static void main(String[] args) throws IOException {
    var shim = new Shim(Path.of(args[0]));
    var server = Wire.listen(shim.folder.resolve("socket"));
    Wire.background(() -> Wire.serve(server, shim::serve));
    // The program holds the other end of this pipe, which closes however the program ends.
    System.in.transferTo(OutputStream.nullOutputStream());
    FileUtils.deleteQuietly(shim.folder.toFile());
    if (shim.spark != null) {
      shim.spark.stop();
    }
    System.exit(0);
  }

  private void serve(Wire wire) {
    var files = new HadoopFiles(wire, () -> spark.hadoopConfiguration());
    wire.answer(request -> {
      switch (request) {
        case "start" -> start(wire);
        case "slots" -> wire.put("ok").put(spark.defaultParallelism());
        case "journal" -> {
          journal.add(spark.broadcast(wire.bytes()));
          wire.put("ok");
        }
        case "ship" -> ship(wire);
        case "run" -> run(wire);
        case "fetch" -> fetch(wire);
        default -> files.answer(request);
      }
    });
  }

  private void start(Wire wire) throws InterruptedException {
    long taskMib = wire.number();
    var settings = new SparkConf().setIfMissing("spark.log.level", "WARN");
    int cpus = settings.getInt("spark.task.cpus", 1);
    // YARN and Kubernetes count an executor's children against its container.
    long overhead = JVM_OVERHEAD_MIB + taskMib * Math.max(1, settings.getInt("spark.executor.cores", 1) / cpus);
    spark = new JavaSparkContext(settings.setIfMissing("spark.executor.memoryOverhead", overhead + "m"));
    List.of(Worker.PROGRAM, Worker.LAUNCHER).forEach(name -> spark.addFile(folder.resolve(name).toUri().toString()));
    reports = spark.sc().collectionAccumulator();
    hadoop = spark.broadcast(new SerializableConfiguration(spark.hadoopConfiguration()));
    if (!spark.isLocal()) {
      awaitExecutors();
    }
    wire.put("ok").put(cpus);
  }

  /** Stages are sized from the cores that there are, so this waits a while for executors to stop arriving. */
  private void awaitExecutors() throws InterruptedException {
    for (int looks = 0, before = 0; looks < MOST_LOOKS; looks++) {
      // The driver is among them.
      int now = spark.sc().statusTracker().getExecutorInfos().length;
      if (now > 1 && now == before) {
        return;
      }
      before = now;
      Thread.sleep(LOOK_MILLIS);
    }
  }

  /** Takes one task's rows from the program. */
  private void ship(Wire wire) {
    long number = wire.number();
    var parcels = new ArrayList<byte[]>();
    while (wire.text().equals("parcel")) {
      wire.number();
      parcels.add(wire.bytes());
    }
    shipments.computeIfAbsent(number, any -> new ArrayList<>()).add(spark.broadcast(parcels.toArray(byte[][]::new)));
    wire.put("ok");
  }

  private Stage.Input input(Wire wire) {
    long number = wire.number();
    int firstMap = wire.count(), endMap = wire.count(), firstPartition = wire.count(), endPartition = wire.count();
    return shuffles.containsKey(number)
        ? new Stage.Shuffled(shuffles.get(number), firstMap, endMap, firstPartition, endPartition)
        : new Stage.Shipped(shipments.get(number).get(firstMap));
  }

  /** Runs a stage, and passes its tasks' reports on. It is cancelled if the program hangs up. */
  private void run(Wire wire) throws Exception {
    for (int released = wire.count(); released > 0; released--) {
      long number = wire.number();
      shuffles.remove(number);
      shipments.remove(number);
    }
    long number = wire.number();
    String name = wire.text();
    int partitions = wire.count();
    var tasks = new Stage.Task[wire.count()];
    for (int index = 0; index < tasks.length; index++) {
      var hosts = wire.text().lines().toList();
      var inputs = new ArrayList<Stage.Input>();
      for (int left = wire.count(); left > 0; left--) {
        inputs.add(input(wire));
      }
      tasks[index] = new Stage.Task(index, hosts, inputs);
    }
    var program = new Stage.Program(List.copyOf(journal), hadoop, reports);
    var shuffle = Parcels.shuffle(new Stage(spark.sc(), tasks, program), partitions);
    shuffles.put(number, shuffle);
    spark.setJobGroup("sortless", name, true);
    var job = spark.sc().submitMapStage(shuffle);
    var outcome = FutureConverters.asJava(job).toCompletableFuture();
    try {
      while (true) {
        try {
          long[] bytes = outcome.get(HEARTBEAT_MILLIS, TimeUnit.MILLISECONDS).bytesByPartitionId();
          passReports(wire.put("ok")).put(1);
          Arrays.stream(bytes).forEach(wire::put);
          return;
        } catch (TimeoutException running) {
          passReports(wire.put("ok")).put(0).flush();
        }
      }
    } catch (Wire.Broken hungUp) {
      job.cancel();
      throw hungUp;
    }
  }

  private void fetch(Wire wire) {
    var task = new Stage.Task(0, List.of(), List.of(input(wire)));
    fetches.acquireUninterruptibly();
    try {
      var parcels = new Stage(spark.sc(), new Stage.Task[] {task}, null).toJavaRDD().map(pair -> pair._2()).collect();
      passReports(wire.put("ok"));
      parcels.forEach(wire::put);
      wire.put(0);
    } finally {
      fetches.release();
    }
  }

  private Wire passReports(Wire wire) {
    List<byte[]> taken;
    synchronized (reports) {
      taken = List.copyOf(reports.value());
      reports.reset();
    }
    wire.put(taken.size());
    taken.forEach(wire::put);
    return wire;
  }
}
