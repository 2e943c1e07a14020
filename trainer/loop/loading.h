#pragma once

#include <span>

#include "data/loader.h"
#include "trainer/evaluation/metrics.h"
#include "trainer/loop/setup.h"

// What a run asks of its two loaders.
namespace yolamp::loop {

// Both measure the memory that is left for a cache, so every rank must call them.
data::LoaderOptions training_loader_options(const Setup& setup, std::span<const uint8_t* const> device_images);
data::LoaderOptions validation_loader_options(const Setup& setup);

// Which images epoch `index` of `epochs` draws, and how. `latest` has the scores that --image-weights goes by.
data::Epoch plan_epoch(const Setup& setup, int index, int epochs, int first_batch, const evaluation::Metrics& latest);

}  // namespace yolamp::loop
