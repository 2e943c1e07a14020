// The modules that several families share, from YOLOv5 to YOLO26.
#include <array>
#include <numeric>

#include "models/graph/blocks.h"
#include "models/graph/module.h"

namespace yolamp::models {
namespace {

// Fills in the last two arguments of a convolution. Before YOLOv5 6.2 there was no dilation before the activation.
ConvOptions with_dilation_and_activation(const ModuleCall& call, size_t index, ConvOptions options) {
  if (!call.is_flag(index)) options.dilation = call.size(index++, "the dilation", 1);
  if (const Yaml* value = call.argument(index)) {
    options.activation = !call.is_flag(index) ? parse_activation(*value)
                         : value->boolean()   ? call.scope.activation
                                              : kernels::Activation::identity();
  }
  return options;
}

Value conv_module(const ModuleCall& call) {
  ConvOptions options{.channels = call.channels(),
                      .kernel = call.size(1, "the kernel", 1),
                      .stride = call.size(2, "the stride", 1),
                      .groups = call.groups(4)};
  if (call.argument(3) != nullptr) options.padding = integer_in(*call.argument(3), "the padding", 0, 4096);
  return conv_bn_act(call.scope, call.inputs[0], with_dilation_and_activation(call, 5, options));
}

Value depthwise_module(const ModuleCall& call) {
  const ConvOptions options{.channels = call.channels(),
                            .kernel = call.size(1, "the kernel", 1),
                            .stride = call.size(2, "the stride", 1),
                            .groups = std::gcd(call.scope.channels(call.inputs[0]), call.channels())};
  return conv_bn_act(call.scope, call.inputs[0], with_dilation_and_activation(call, 3, options));
}

Value bottleneck_module(const ModuleCall& call) {
  BottleneckOptions options{call.channels(), call.flag(1, true), call.groups(2)};
  if (!call.style.ultralytics_schema) {
    if (call.argument(4) != nullptr) call.scope.row.fail("YOLOv5's Bottleneck takes at most 4 arguments.");
    options.expansion = call.expansion(3);
    return bottleneck(call.scope, call.inputs[0], options);
  }
  options.expansion = call.expansion(4);
  options.first_kernel = 3;
  if (const Yaml* kernels = call.argument(3)) {
    if (kernels->items().size() != 2 || kernels->items()[1].integer() != 3)
      kernels->fail("Bottleneck's kernels are a pair whose second is 3, such as [1, 3].");
    options.first_kernel = integer_in(kernels->items()[0], "the kernel", 1, 64);
  }
  return bottleneck(call.scope, call.inputs[0], options);
}

Value c2_module(const ModuleCall& call) {
  return c2(call.scope, call.inputs[0], call.repeats,
            {call.channels(), call.flag(1, true), call.groups(2), call.expansion(3)});
}

Value c3_module(const ModuleCall& call) {
  return c3(call.scope, call.inputs[0], call.repeats,
            {call.channels(), call.flag(1, true), call.groups(2), call.expansion(3)});
}

Value c2f_module(const ModuleCall& call) {
  const BottleneckOptions outer{call.channels(), call.flag(1, false), call.groups(2), call.expansion(3)};
  return c2f(call.scope, call.inputs[0], call.repeats, outer, [&](const Scope& scope, Value x) {
    return bottleneck(scope, x, {outer.hidden(), outer.shortcut, outer.groups, 1, 3});
  });
}

Value c3k2_module(const ModuleCall& call) {
  // Before YOLO26 there was no flag for attention ahead of the groups.
  const bool attends = call.is_flag(3) && call.flag(3, false);
  const size_t rest = call.is_flag(3) || call.argument(3) == nullptr ? 4 : 3;
  const BottleneckOptions outer{call.channels(), call.flag(rest + 1, true), call.groups(rest), call.expansion(2)};
  const BottleneckOptions inner{outer.hidden(), outer.shortcut, outer.groups, 0.5, 3};
  const bool deep = call.flag(1, false) || call.style.large;
  return c2f(call.scope, call.inputs[0], call.repeats, outer, [&](const Scope& scope, Value x) {
    if (attends) return psa(scope / 1, bottleneck(scope / 0, x, inner));
    return deep ? c3(scope, x, 2, inner) : bottleneck(scope, x, inner);
  });
}

Value c2psa_module(const ModuleCall& call) {
  call.require_same_channels();
  return c2psa(call.scope, call.inputs[0], call.repeats, call.expansion(1));
}

Value spp_module(const ModuleCall& call) {
  std::vector<int> kernels{5, 9, 13};
  if (call.argument(1) != nullptr) {
    kernels.clear();
    for (const Yaml& kernel : call.argument(1)->items()) kernels.push_back(kernel.integer());
  }
  return spp(call.scope, call.inputs[0], call.channels(), kernels);
}

Value sppf_module(const ModuleCall& call) {
  return sppf(call.scope, call.inputs[0],
              {call.channels(), call.size(1, "the kernel", 5), call.size(2, "the number of pools", 3),
               call.flag(3, false), call.style.sppf_activations.at(call.scope.layer)});
}

Value concat_module(const ModuleCall& call) {
  if (call.argument(0) != nullptr && call.argument(0)->integer() != 1)
    call.scope.row.fail("Concat joins only along dimension 1, the channels.");
  return concat(call.scope, call.inputs);
}

Value upsample_module(const ModuleCall& call) {
  if (call.argument(0) != nullptr || call.argument(1) == nullptr ||
      (call.argument(2) != nullptr && call.argument(2)->text() != "nearest")) {
    call.scope.row.fail("Upsample takes no size, a whole factor and the mode 'nearest', as in [None, 2, nearest].");
  }
  return upsample(call.scope, call.inputs[0], call.size(1, "the factor", 2));
}

constexpr std::array kCommonModules{
    Module{"Conv", conv_module, 7, "Conv2d BatchNorm2d SiLU ReLU LeakyReLU Identity"},
    Module{"DWConv", depthwise_module, 5},
    Module{"Bottleneck", bottleneck_module, 5},
    Module{.name = "C3", .build = c3_module, .max_arguments = 4, .parts = "Sequential", .repeats_inside = true},
    Module{.name = "C2", .build = c2_module, .max_arguments = 4, .repeats_inside = true},
    Module{.name = "C2f", .build = c2f_module, .max_arguments = 4, .parts = "ModuleList", .repeats_inside = true},
    Module{.name = "C3k2",
           .build = c3k2_module,
           .max_arguments = 6,
           .parts = "C3k",
           .repeats_inside = true,
           .separable_head = true},
    Module{.name = "C2PSA",
           .build = c2psa_module,
           .max_arguments = 2,
           .parts = "PSABlock Attention",
           .repeats_inside = true},
    Module{"SPP", spp_module, 2, "MaxPool2d"},
    Module{"SPPF", sppf_module, 4, "MaxPool2d"},
    Module{.name = "Concat", .build = concat_module, .max_arguments = 1, .many_inputs = true},
    Module{"Upsample", upsample_module, 3},
    Module{"nn.Upsample", upsample_module, 3},
};

}  // namespace

std::span<const Module> common_modules() { return kCommonModules; }

}  // namespace yolamp::models
