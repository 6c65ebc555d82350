<!-- The jars of a standalone HBase and its Thrift server, for `make bench`. Hypercell itself needs none. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>hypercell</groupId>
  <artifactId>bench-hbase</artifactId>
  <version>1</version>
  <properties>
    <hbase.version>2.6.1</hbase.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.hbase</groupId>
      <artifactId>hbase-thrift</artifactId>
      <version>${hbase.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hbase</groupId>
      <artifactId>hbase-server</artifactId>
      <version>${hbase.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hbase</groupId>
      <artifactId>hbase-compression-lz4</artifactId>
      <version>${hbase.version}</version>
    </dependency>
  </dependencies>
</project>
