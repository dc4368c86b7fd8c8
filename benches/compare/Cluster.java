import java.util.List;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** The RDD jobs that ../cluster.rs is timed against: `Cluster wordcount|join FILE.. --repeat N`. */
public class Cluster {
  private static JavaPairRDD<Long, Long> pairs(JavaSparkContext spark, String file) {
    return spark.textFile(file).filter(line -> !line.equals("k,v")).mapToPair(line -> {
      int comma = line.indexOf(',');
      return new Tuple2<>(Long.parseUnsignedLong(line, 0, comma, 10), Long.parseLong(line, comma + 1, line.length(), 10));
    });
  }

  private static Tuple2<Long, Long> join(JavaSparkContext spark, String left, String right) {
    return pairs(spark, left)
        .join(pairs(spark, right))
        .map(row -> new Tuple2<>(1L, row._2()._1() + row._2()._2()))
        .reduce((a, b) -> new Tuple2<>(a._1() + b._1(), a._2() + b._2()));
  }

  public static void main(String[] args) {
    try (var spark = new JavaSparkContext()) {
      List<? extends Tuple2<?, Long>> rows = List.of();
      for (int run = Integer.parseInt(args[args.length - 1]); run > 0; run--) {
        long start = System.nanoTime();
        rows = args[0].equals("join") ? List.of(join(spark, args[1], args[2])) : WordCount.onSpark(spark, args[1]);
        System.err.println("seconds " + (System.nanoTime() - start) / 1e9);
      }
      rows.forEach(row -> System.out.println(row._1() + "\t" + row._2()));
    }
  }
}
