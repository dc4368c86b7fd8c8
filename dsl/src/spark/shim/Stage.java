package sortless;

import java.io.Serializable;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.Dependency;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.Partition;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.rdd.RDD;
import org.apache.spark.util.CollectionAccumulator;
import org.apache.spark.util.SerializableConfiguration;
import scala.Product2;
import scala.Tuple2;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;
import scala.reflect.ClassTag$;

/** Tasks that pass parcels through the program. With no program, they give their input as it is. */
final class Stage extends RDD<Product2<Integer, byte[]>> {
  /** What a worker needs to reach this stage, and where its reports go. */
  record Program(
      List<Broadcast<byte[]>> journal,
      Broadcast<SerializableConfiguration> hadoop,
      CollectionAccumulator<byte[]> reports)
      implements Serializable {}

  record Task(int index, List<String> hosts, List<Input> inputs) implements Partition {}

  interface Input extends Serializable {
    Iterator<byte[]> read(TaskContext context);
  }

  /** Rows from the driver. */
  record Shipped(Broadcast<byte[][]> parcels) implements Input {
    @Override
    public Iterator<byte[]> read(TaskContext context) {
      return Arrays.asList(parcels.value()).iterator();
    }
  }

  /** Some partitions of some maps, read as Spark's own adaptive queries read them. */
  record Shuffled(
      ShuffleDependency<Integer, byte[], byte[]> shuffle, int firstMap, int endMap, int firstPartition, int endPartition)
      implements Input {
    @Override
    @SuppressWarnings("deprecation")
    public Iterator<byte[]> read(TaskContext context) {
      var metrics = context.taskMetrics().createTempShuffleReadMetrics();
      var reader = SparkEnv.get().shuffleManager().<Integer, byte[]>getReader(
          shuffle.shuffleHandle(), firstMap, endMap, firstPartition, endPartition, context, metrics);
      return CollectionConverters.asJava(reader.read().map(pair -> pair._2()));
    }
  }

  private final transient Task[] tasks;
  private final Program program;

  Stage(SparkContext spark, Task[] tasks, Program program) {
    super(spark, shufflesOf(tasks), ClassTag$.MODULE$.apply(Product2.class));
    this.tasks = tasks;
    this.program = program;
  }

  private static Seq<Dependency<?>> shufflesOf(Task[] tasks) {
    var inputs = Arrays.stream(tasks).flatMap(task -> task.inputs().stream()).filter(Shuffled.class::isInstance);
    return CollectionConverters.asScala(inputs.<Dependency<?>>map(it -> ((Shuffled) it).shuffle()).distinct().toList()).toSeq();
  }

  @Override
  public Partition[] getPartitions() {
    return Arrays.copyOf(tasks, tasks.length, Partition[].class);
  }

  /** Where its file's block is, or else where the one map ran that it reads. */
  @Override
  public Seq<String> getPreferredLocations(Partition partition) {
    var task = (Task) partition;
    for (var input : task.inputs()) {
      if (task.hosts().isEmpty() && input instanceof Shuffled it && it.endMap() == it.firstMap() + 1) {
        var tracker = (MapOutputTrackerMaster) SparkEnv.get().mapOutputTracker();
        return tracker.getMapLocation(it.shuffle(), it.firstMap(), it.endMap());
      }
    }
    return CollectionConverters.asScala(task.hosts()).toSeq();
  }

  @Override
  public scala.collection.Iterator<Product2<Integer, byte[]>> compute(Partition partition, TaskContext context) {
    var task = (Task) partition;
    if (program == null) {
      return CollectionConverters.asScala(task.inputs().get(0).read(context)).map(parcel -> new Tuple2<>(0, parcel));
    }
    return CollectionConverters.asScala(Worker.take(program).run(program, task, context));
  }
}
