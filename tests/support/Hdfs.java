import java.lang.reflect.Field;
import java.util.Scanner;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.protocol.HdfsConstants.SafeModeAction;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockPlacementPolicyDefault;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.datanode.metrics.DataNodeMetrics;
import org.apache.hadoop.hdfs.server.namenode.FSNamesystem;
import org.apache.hadoop.metrics2.lib.MutableCounterLong;

/** Runs HDFS on loopback: `cluster` for two NameNodes and two DataNodes, or `datanode` for one more. Further arguments
 *  are settings, as NAME=VALUE. It answers each line of input with a number, and stops at the end of input. */
public class Hdfs {
    private static MiniDFSCluster cluster;
    private static DataNode datanode;
    private static int active = 0;

    public static void main(String[] arguments) {
        try {
            start(arguments);
            for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
                System.out.println(answer(input.nextLine()));
            }
        } catch (Throwable error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private static void start(String[] arguments) throws Exception {
        Configuration settings = new HdfsConfiguration() {
            @Override
            public void setInt(String name, int value) {
                if (!name.equals("dfs.replication")) { // MiniDFSCluster would lower it to its own two DataNodes
                    super.setInt(name, value);
                }
            }
        };
        for (int at = 1; at < arguments.length; at++) {
            String[] setting = arguments[at].split("=", 2);
            settings.set(setting[0], setting[1]);
        }
        if (arguments[0].equals("datanode")) {
            datanode = DataNode.createDataNode(new String[0], settings);
            return;
        }
        MiniDFSCluster.Builder builder = new MiniDFSCluster.Builder(settings);
        cluster = builder.nnTopology(MiniDFSNNTopology.simpleHATopology()).numDataNodes(2).build();
        cluster.transitionToActive(active);
        datanode = cluster.getDataNodes().get(0);
    }

    private static long answer(String command) throws Exception {
        FSNamesystem names = cluster == null ? null : cluster.getNamesystem(active);
        switch (command) {
            case "active port": return cluster.getNameNodePort(active);
            case "standby port": return cluster.getNameNodePort(1 - active);
            case "data port": return datanode.getXferPort();
            case "registered": return datanode.isDatanodeFullyStarted(true) ? 1 : 0;
            case "transactions": return names.getEditLog().getLastWrittenTxId();
            case "disk syncs":
                return ((MutableCounterLong) field(DataNodeMetrics.class, "fsyncCount").get(datanode.getMetrics())).value();
            case "enter safe mode":
                cluster.getNameNodeRpc(active).setSafeMode(SafeModeAction.SAFEMODE_ENTER, false);
                return 0;
            case "leave safe mode":
                cluster.getNameNodeRpc(active).setSafeMode(SafeModeAction.SAFEMODE_LEAVE, false);
                return 0;
            case "consider load":
            case "ignore load":
                field(BlockPlacementPolicyDefault.class, "considerLoad")
                    .set(names.getBlockManager().getBlockPlacementPolicy(), command.equals("consider load"));
                return 0;
            case "fail over":
                cluster.shutdownNameNode(active);
                cluster.transitionToActive(active = 1 - active);
                return 0;
            case "restart standby":
                cluster.restartNameNode(1 - active, false);
                return 0;
            default: throw new IllegalArgumentException(command);
        }
    }

    private static Field field(Class<?> owner, String name) throws Exception {
        Field field = owner.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }
}
