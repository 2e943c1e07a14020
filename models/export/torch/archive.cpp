#include "models/export/torch/archive.h"

#include <zip.h>

#include <memory>

#include "common/files.h"
#include "common/folders.h"
#include "kernels/half.h"

namespace yolamp::models {
namespace {

// PyTorch takes any name for the one folder that holds the records.
constexpr std::string_view kArchiveFolder = "yolamp/";

using ZipRecords = std::vector<std::pair<std::string, std::string_view>>;

template <class Number>
std::string_view raw_bytes(const Number* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(Number)};
}

template <class Convert>
std::string converted_bytes(const std::vector<float>& values, Convert convert) {
  std::string bytes;
  for (const float value : values) {
    const auto number = convert(value);
    bytes += raw_bytes(&number, 1);
  }
  return bytes;
}

// The archive is made in memory, since libzip neither syncs a file nor retries a transient error.
std::string zip_bytes(const ZipRecords& records, const std::string& file) {
  const auto check = [&](bool done) {
    if (!done) fail(ErrorKind::write, "{}: cannot write: there is not enough memory to assemble the file.", file);
  };
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> buffer(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                                                      zip_source_free);
  check(buffer != nullptr);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open_from_source(buffer.get(), ZIP_TRUNCATE, nullptr),
                                                   zip_discard);
  check(archive != nullptr);
  zip_source_keep(buffer.get());  // the archive would free it when it closes

  for (const auto& [name, bytes] : records) {
    constexpr zip_uint16_t kFirstDayOf1980 = 1 << 5 | 1;
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), (std::string(kArchiveFolder) + name).c_str(), source, 0);
    if (index < 0) zip_source_free(source);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_dostime(archive.get(), index, 0, kFirstDayOf1980, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();

  zip_stat_t status;
  check(zip_source_stat(buffer.get(), &status) == 0 && zip_source_open(buffer.get()) == 0);
  std::string bytes(status.size, '\0');
  check(zip_source_read(buffer.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  return bytes;
}

}  // namespace

Pickled TorchArchive::borrow(const HostTensor& tensor, StoredType type) {
  std::string_view storage_class = "torch.FloatStorage";
  std::string_view bytes = raw_bytes(tensor.values.data(), tensor.values.size());
  if (type == StoredType::f16) {
    storage_class = "torch.HalfStorage";
    bytes = converted_.emplace_back(converted_bytes(tensor.values, kernels::float_to_f16));
  } else if (type == StoredType::i64) {
    storage_class = "torch.LongStorage";
    bytes = converted_.emplace_back(converted_bytes(tensor.values, [](float x) { return static_cast<int64_t>(x); }));
  }
  const Pickled storage = Pickled::persistent(Pickled::tuple(
      {"storage", Pickled::global(storage_class), std::to_string(records_.size()), "cpu", std::ssize(tensor.values)}));
  records_.push_back(bytes);

  std::vector<Pickled> strides;
  strides.reserve(tensor.shape.size());
  int64_t stride = std::ssize(tensor.values);
  for (const int64_t size : tensor.shape) strides.emplace_back(stride /= size);
  return Pickled::call("torch._utils._rebuild_tensor_v2",
                       {storage, /*offset=*/0, Pickled::tuple({tensor.shape.begin(), tensor.shape.end()}),
                        Pickled::tuple(strides), /*requires_grad=*/false, /*hooks=*/Pickled::ordered_dict({})});
}

Pickled TorchArchive::add(HostTensor tensor, StoredType type) {
  return borrow(owned_.emplace_back(std::move(tensor)), type);
}

void TorchArchive::write(const std::filesystem::path& path, const Pickled& root) const {
  const std::string pickle = root.document();
  ZipRecords records{{"data.pkl", pickle}, {"byteorder", "little"}, {"version", "3\n"}};
  for (size_t i = 0; i < records_.size(); ++i) records.emplace_back(fmt::format("data/{}", i), records_[i]);
  write_atomically(path, zip_bytes(records, path.string()));
}

bool is_foreign_archive(const std::filesystem::path& path) {
  constexpr size_t kFirstNameOffset = 30;
  if (!surely_exists(path)) return false;
  const std::string start = read_part(path, 0, kFirstNameOffset + kArchiveFolder.size(), ErrorKind::write);
  return start.starts_with("PK\3\4") && !start.ends_with(kArchiveFolder);
}

}  // namespace yolamp::models
