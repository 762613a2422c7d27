import java.time.Duration;
import java.util.*;
import kafka.server.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.common.utils.*;
import org.apache.kafka.common.utils.internals.AppInfoParser;

/** One KRaft node, with the users and the topics of the tests. It runs until its stdin closes. */
public class Node {
  static String address;

  /** Takes the node's properties file and its plaintext address. */
  public static void main(String[] args) {
    try {
      address = args[1];
      kafka.tools.StorageTool.execute(new String[] {"format", "-t", "ZHJpZnQtcGVlcnMtdGllcg", "-c", args[0]}, System.err);
      new KafkaRaftServer(KafkaConfig.fromProps(Utils.loadProps(args[0])), Time.SYSTEM).startup();
      Admin admin = Admin.create(Map.of("bootstrap.servers", address));
      addUsers(admin);
      addTopics(admin);
      System.out.println(AppInfoParser.getVersion());
      System.in.readAllBytes();
    } catch (Throwable error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  static AclBinding allow(String user, AclOperation operation, ResourceType type, String prefix) {
    return new AclBinding(
        new ResourcePattern(type, prefix, PatternType.PREFIXED),
        new AccessControlEntry("User:" + user, "*", operation, AclPermissionType.ALLOW));
  }

  /** Both users have the documented rights on the topics "open-…". The groups of "team" have another prefix. */
  static void addUsers(Admin admin) throws Exception {
    for (var user : Map.of("drift", "drift-", "team", "team-").entrySet()) {
      admin.createAcls(List.of(
          allow(user.getKey(), AclOperation.DESCRIBE, ResourceType.TOPIC, "open-"),
          allow(user.getKey(), AclOperation.READ, ResourceType.TOPIC, "open-"),
          allow(user.getKey(), AclOperation.READ, ResourceType.GROUP, user.getValue()))).all().get();
    }
    for (var mechanism : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)) {
      var login = new UserScramCredentialUpsertion("drift", new ScramCredentialInfo(mechanism, 4096), "s3cret,=");
      admin.alterUserScramCredentials(List.of(login)).all().get();
    }
  }

  static KafkaProducer<String, String> producer(Map<String, Object> settings) {
    var all = new HashMap<>(settings);
    all.putAll(Map.of("bootstrap.servers", address, "linger.ms", 1000, "batch.size", 500_000));
    return new KafkaProducer<>(all, new StringSerializer(), new StringSerializer());
  }

  /** Messages with the keys 0, 1, …, each with a field of the given name. */
  static void send(Producer<String, String> producer, String topic, String field, int count) {
    for (int id = 0; id < count; id++) {
      String message = "{\"id\":%d,\"%s\":\"%s\"}".formatted(id, field, UUID.nameUUIDFromBytes(("" + id).getBytes()));
      producer.send(new ProducerRecord<>(topic, 0, "" + id, message));
    }
    producer.flush();
  }

  static void addTopics(Admin admin) throws Exception {
    var compact = Map.of("cleanup.policy", "compact", "segment.ms", "100", "min.cleanable.dirty.ratio", "0");
    admin.createTopics(List.of(new NewTopic("open-compacted", 1, (short) 1).configs(compact))).all().get();
    for (String codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
      try (var producer = producer(Map.of("compression.type", codec))) {
        send(producer, "open-" + codec, "kept", 5000);
      }
    }

    // It is never closed, which would end its last transaction.
    var inTransactions = producer(Map.of("transactional.id", "writer", "transaction.timeout.ms", 3_600_000));
    inTransactions.initTransactions();
    for (String field : List.of("aborted", "kept", "aborted", "kept", "aborted")) {
      inTransactions.beginTransaction();
      for (String topic : List.of("open-aborted", "open-unfinished")) send(inTransactions, topic, field, 100);
      if (field.equals("kept")) inTransactions.commitTransaction();
      else inTransactions.abortTransaction();
    }
    inTransactions.beginTransaction();
    send(inTransactions, "open-unfinished", "unfinished", 100);

    try (var producer = producer(Map.of())) {
      send(producer, "closed", "kept", 1);
      send(producer, "open-compacted", "replaced", 1000);
      send(producer, "open-compacted", "kept", 900);
      for (int id = 900; id < 1000; id++) producer.send(new ProducerRecord<>("open-compacted", "" + id, null));
      // Only a closed segment is compacted, and only a later message closes one.
      while (hasReplaced()) producer.send(new ProducerRecord<>("open-compacted", "999", null));
    }
  }

  static boolean hasReplaced() throws Exception {
    Thread.sleep(300);
    Map<String, Object> settings = Map.of("bootstrap.servers", address, "auto.offset.reset", "earliest");
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.assign(List.of(new TopicPartition("open-compacted", 0)));
      var records = consumer.poll(Duration.ofSeconds(10)).iterator();
      return !records.hasNext() || records.next().offset() < 1000;
    }
  }
}
