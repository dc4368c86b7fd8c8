import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.StringTokenizer;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** The 20 commonest words: `WordCount Spark|Hadoop TEXT THREADS SCRATCH --repeat N`. Start-up is not timed. */
public class WordCount {
  private static final int TOP = 20;

  private static class Commonest implements Comparator<Tuple2<String, Long>>, java.io.Serializable {
    @Override
    public int compare(Tuple2<String, Long> a, Tuple2<String, Long> b) {
      return a._2().equals(b._2()) ? a._1().compareTo(b._1()) : b._2().compareTo(a._2());
    }
  }

  public static class Words extends Mapper<LongWritable, Text, Text, LongWritable> {
    private final Text word = new Text();
    private final LongWritable one = new LongWritable(1);

    @Override
    protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
      for (var words = new StringTokenizer(line.toString()); words.hasMoreTokens(); ) {
        word.set(words.nextToken());
        context.write(word, one);
      }
    }
  }

  static List<Tuple2<String, Long>> onSpark(JavaSparkContext spark, String text) {
    return spark
        .textFile(text)
        .flatMap(line -> Collections.list(new StringTokenizer(line)).iterator())
        .mapToPair(word -> new Tuple2<>((String) word, 1L))
        .reduceByKey(Long::sum)
        .takeOrdered(TOP, new Commonest());
  }

  private static List<Tuple2<String, Long>> onHadoop(String text, int threads, String scratch) throws Exception {
    var settings = new Configuration();
    settings.set("hadoop.tmp.dir", scratch);
    settings.setInt("mapreduce.local.map.tasks.maximum", threads);
    settings.setInt("mapreduce.local.reduce.tasks.maximum", threads);
    settings.setInt("mapreduce.task.io.sort.mb", 512);
    settings.setInt("mapreduce.client.completion.pollinterval", 50);
    var output = new Path(scratch, "counts");
    FileSystem.getLocal(settings).delete(output, true);

    var job = Job.getInstance(settings);
    job.setMapperClass(Words.class);
    job.setCombinerClass(LongSumReducer.class);
    job.setReducerClass(LongSumReducer.class);
    job.setNumReduceTasks(threads);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(LongWritable.class);
    FileInputFormat.addInputPath(job, new Path(text));
    FileOutputFormat.setOutputPath(job, output);
    if (!job.waitForCompletion(false)) {
      throw new IOException("the Hadoop job failed");
    }

    var best = new java.util.TreeSet<>(new Commonest());
    for (int part = 0; part < threads; part++) {
      try (Stream<String> lines = Files.lines(java.nio.file.Path.of(output.toString(), "part-r-%05d".formatted(part)))) {
        lines.map(line -> line.split("\t")).forEach(cells -> {
          if (best.add(new Tuple2<>(cells[0], Long.valueOf(cells[1]))) && best.size() > TOP) {
            best.pollLast();
          }
        });
      }
    }
    return new ArrayList<>(best);
  }

  public static void main(String[] args) throws Exception {
    String text = args[1], scratch = args[3];
    int threads = Integer.parseInt(args[2]), runs = Integer.parseInt(args[5]);
    var settings = new SparkConf()
        .setAppName("wordcount")
        .setMaster("local[" + threads + "]")
        .set("spark.ui.enabled", "false")
        .set("spark.driver.host", "127.0.0.1")
        .set("spark.driver.bindAddress", "127.0.0.1")
        .set("spark.local.dir", scratch);
    try (var spark = args[0].equals("Spark") ? new JavaSparkContext(settings) : null) {
      List<Tuple2<String, Long>> best = List.of();
      for (int run = 0; run < runs; run++) {
        long start = System.nanoTime();
        best = spark != null ? onSpark(spark, text) : onHadoop(text, threads, scratch);
        System.err.println("seconds " + (System.nanoTime() - start) / 1e9);
      }
      best.forEach(row -> System.out.println(row._1() + "\t" + row._2()));
    }
  }
}
