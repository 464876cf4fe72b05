#include "core/doctor/redaction.h"

#include "core/text/text.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Scrubbing, LeavesOutWhatIsSecretOrPersonal) {
  EXPECT_EQ(
      scrubbed(
          "hf_abcdefghijklmnopqrs --api-key k1 Bearer k2 API_KEY=k3 'api_key': ['k4'] https://me:k5@host/a?sig=k6"),
      "*** --api-key *** Bearer *** API_KEY=*** 'api_key': ['***'] https://***@host/a?***");
  EXPECT_EQ(scrubbed("/home/kim/x 8.8.8.8 192.168.1.2 48:21:0b:96:a5:cb"),
            "/home/USER/x x.x.x.x 192.168.1.2 xx:xx:xx:xx:xx:xx");
  EXPECT_EQ(scrubbed("GID: 00:00:00:00:00:00:00:00:00:00:255:255:192:168:100:11 enx48210b96a5cb /media/kim/disk"),
            "GID: xx:xx:xx:xx:xx:xx enx*** /media/USER/disk");
  const std::string harmless = "580.173.02 7.0.0-1019 0002:01:00.1 max_num_batched_tokens=8192 12:30:45";
  EXPECT_EQ(scrubbed(harmless), harmless);
}

TEST(Anonymizer, GivesEachNodeAndAddressOneStandIn) {
  Anonymizer anonymized;
  anonymized.add_name("Attic", "node-1");
  anonymized.add_name("attic-2", "node-2");
  EXPECT_EQ(anonymized("attic:17:23 [0] to ATTIC-2.example: 192.168.1.2:80, 10.0.0.1/24 and 192.168.1.2."),
            "node-1:17:23 [0] to node-2: address-1:80, address-2/24 and address-1.");
  EXPECT_EQ(anonymized("[fe80::4a21:bff:fe96:a5cb]:80 2001:db8:0:0:0:0:0:1 10.0.0.1"),
            "[address-3]:80 address-4 address-2");
}

TEST(Anonymizer, FindsHostsThatItWasNotToldOf) {
  for (const char* text :
       {"GET https://me@nas/api failed", "pull nas.example.de/vllm:1", "pull nas:5000/vllm", "no route to nas.local.",
        "Could not resolve host: nas", "dial tcp: lookup nas on 127.0.0.53:53",
        "HTTPConnectionPool(host='nas', port=80)", "Failed to connect to nas port 443",
        "http://nas:80/ said that nas is busy", "to [::ffff:192.0.2.1]", "from 2001:db8::7 on",
        "Using enP7s7:fe80::4ebb:db8%enP7s7<0>", "enP7s7:2001:db8:1:2:4ebb:47ff:fe2a:1b2c", "remoteGidsfe80::4ebb:db8",
        "GID ::ffff:db8:640b"}) {
    const std::string safe = Anonymizer()(text);
    EXPECT_THAT(safe, AllOf(Not(HasSubstr("nas")), Not(HasSubstr("192.0")), Not(HasSubstr("db8")))) << text;
  }
}

TEST(Anonymizer, LeavesWhatABugReportNeeds) {
  const std::string text =
      "580.173.02 6.17.0-1014-nvidia 0002:01:00.1 12:30:45 NCCL 2.30.7 Qwen/Qwen2.5-0.5B-Instruct c10::Error "
      "torch.distributed.DistBackendError File \"/usr/lib/python3.12/site-packages/vllm/v1/core.py\", line 7";
  EXPECT_EQ(Anonymizer()(text), text);
}

TEST(Anonymizer, LeavesNoAddressOrNameWhateverSurroundsIt) {
  for_all([] {
    const auto gap = [] {
      return *rc::gen::element<std::string>(" ", "\n", ":", "/", "=", "'", ", ", "(", "@", "[", ". ", "-", "_", ".");
    };
    const std::string address = fmt::format("192.0.2.{}", *rc::gen::inRange(0, 256));
    Anonymizer anonymized;
    anonymized.add_name("attic", "node-1");
    const std::string safe =
        anonymized(*rc::gen::string<std::string>() + " " + gap() + address + gap() + "attic" + gap());
    RC_ASSERT(!contains(safe, address) && !contains(safe, "attic"));
  });
}

}  // namespace
}  // namespace sparkd::test
