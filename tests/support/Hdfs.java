import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Runs a NameNode and a DataNode on loopback. It prints the NameNode's port, then answers each line of input
 *  with the number of times that the DataNode has synced a block to disk, and stops at the end of input. */
public class Hdfs {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new HdfsConfiguration();
        settings.set("hdfs.minidfs.basedir", arguments[0]);
        settings.set("dfs.heartbeat.interval", arguments[1]);
        settings.set("dfs.blocksize", "1048576"); // so that small tests cross blocks
        MiniDFSCluster cluster = new MiniDFSCluster.Builder(settings).numDataNodes(1).build();
        System.out.println(cluster.getNameNodePort());
        var metrics = cluster.getDataNodes().get(0).getMetrics();
        var field = metrics.getClass().getDeclaredField("fsyncCount");
        field.setAccessible(true);
        var syncs = (org.apache.hadoop.metrics2.lib.MutableCounterLong) field.get(metrics);
        while (System.in.read() >= 0) {
            System.out.println(syncs.value());
        }
        Runtime.getRuntime().halt(0);
    }
}
