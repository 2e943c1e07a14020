#include <algorithm>
#include <thread>

#include "tests/sim/tests/device_support.h"
#include "tests/support/support.h"

namespace yolamp::sim {
namespace {

constexpr std::string_view kThreeCards = R"(
driver: "13.0"
gpus:
  - {name: A, sm: 75, memory_gib: 4, uuid: GPU-aa000000-0000-0000-0000-000000000001}
  - {name: B, sm: 90, memory_gib: 4, uuid: GPU-ab000000-0000-0000-0000-000000000002}
  - {name: C, sm: 80, memory_gib: 4, off_limits: true}
)";

std::string visible_names(const SimulationOptions& options) {
  const Simulation simulation(kThreeCards, options);
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaErrorNoDevice) return "none";
  std::string names;
  for (int i = 0; i < count; ++i) {
    cudaDeviceProp properties{};
    ok(cudaGetDeviceProperties(&properties, i));
    names += properties.name;
  }
  EXPECT_TRUE(simulation.contexts().empty());
  return names;
}

TEST(SimulatedMachine, OrdersAndFiltersItsGpusAsTheRuntimeDoes) {
  EXPECT_EQ(visible_names({}), "BCA");
  EXPECT_EQ(visible_names({.device_order = "PCI_BUS_ID"}), "ABC");
  EXPECT_EQ(visible_names({.visible_devices = "2,0"}), "AB");
  EXPECT_EQ(visible_names({.visible_devices = "2,0", .device_order = "PCI_BUS_ID"}), "CA");
  EXPECT_EQ(visible_names({.visible_devices = "0,2,-1,1"}), "BA");
  EXPECT_EQ(visible_names({.visible_devices = "GPU-aa,GPU-ab"}), "AB");
  EXPECT_EQ(visible_names({.visible_devices = "GPU-a"}), "none");
  EXPECT_EQ(visible_names({.visible_devices = ""}), "none");
}

TEST(SimulatedMachine, WithoutANewEnoughDriverTheCountIsLeftUnwritten) {
  for (const auto& [driver, expected] : {std::pair{"none", 0}, std::pair{"11.8", 11080}}) {
    const Simulation simulation(fmt::format("{{driver: {}, gpus: [{{name: A, sm: 80, memory_gib: 4}}]}}", driver));
    int count = -7;
    int version = -1;
    EXPECT_EQ(cudaGetDeviceCount(&count), cudaErrorInsufficientDriver);
    EXPECT_EQ(count, -7);
    ok(cudaDriverGetVersion(&version));
    EXPECT_EQ(version, expected);
  }
}

TEST(SimulatedMachine, AThreadThatPicksNoDeviceMakesAContextOnTheFirst) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Simulation simulation(kThreeCards);
  ok(cudaSetDevice(2));
  EXPECT_EQ(simulation.contexts(), std::vector<std::string>{"A"});
  std::thread([] { allocate<float>(1); }).join();
  EXPECT_EQ(simulation.contexts(), (std::vector<std::string>{"B", "A"}));
  EXPECT_DEATH(ok(cudaSetDevice(1)), "a context is made on C, which is off limits");

  const float* on_a = allocate<float>(1);
  ok(cudaSetDevice(0));
  EXPECT_DEATH(download(on_a, 1), "on device 0 uses memory of device 2");
}

TEST(SimulatedMachine, ABadFileIsRefusedWithItsLine) {
  const auto refused = [](std::string_view keys, std::string_view cause) {
    const std::string text = fmt::format("driver: 13\ngpus:\n  - {{name: A, sm: 80, memory_gib: 4, {}}}", keys);
    return testing::fails_with([&] { const Simulation simulation(text); }, ErrorKind::usage, {"machine.yaml:3", cause});
  };
  EXPECT_TRUE(refused("sped: {fp16: 1}", "'speed'"));
  EXPECT_TRUE(refused("uuid: GPU-12", "8-4-4-4-12"));
  EXPECT_TRUE(refused("memory_in_use_gib: 5", "more memory"));
  EXPECT_TRUE(refused("faults: [{kind: nan, op: conv}]", "conv_forward, conv_dgrad, conv_wgrad"));
  EXPECT_TRUE(refused("faults: [{kind: scale, op: conv_wgrad}]", "factor"));
  EXPECT_TRUE(refused("faults: [{kind: scale, kernel: add}]", "nan, zero, error"));
}

}  // namespace
}  // namespace yolamp::sim
