#include <map>
#include <string_view>

#include "runtime/kernel_abi.h"
#include "runtime/manifest_generated.h"
#include "runtime/module_file.h"

namespace heddle::runtime {
namespace {

using flatbuffers::Offset;

/// Each table's parts are encoded in statements of their own: arguments have no order, and the bytes must
/// have one.
class ModuleWriter {
 public:
  explicit ModuleWriter(const std::filesystem::path& path) : container_(path) {}

  void write(std::span<const Program> programs) {
    std::vector<Offset<fb::Variant>> variants;
    const Signature first = encode_signature(programs.front());
    for (const Program& program : programs) {
      variants.push_back(encode_variant(program, variants.empty() ? Signature() : encode_signature(program)));
      earlier_.merge(stored_);
    }
    builder_.Finish(fb::CreateManifest(builder_, first.inputs, first.outputs, builder_.CreateVector(variants),
                                       first.dims, first.partition));
    container_.commit({reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()});
  }

 private:
  template <class Table>
  using List = Offset<flatbuffers::Vector<Offset<Table>>>;

  struct Signature {
    List<fb::Port> inputs;
    List<fb::Port> outputs;
    List<fb::Dimension> dims;
    Offset<fb::Partition> partition;
  };

  Signature encode_signature(const Program& program) {
    return {encode_list(program.inputs), encode_list(program.outputs), encode_list(program.dims),
            program.partition ? encode(*program.partition) : 0};
  }

  Offset<fb::Blob> store(std::string_view bytes) {
    if (const auto twin = earlier_.find(bytes); twin != earlier_.end()) return twin->second;
    const Blob blob = container_.append(bytes);
    return stored_[bytes] = fb::CreateBlobDirect(builder_, blob.offset, blob.size, &blob.checksums);
  }

  Offset<flatbuffers::String> encode(const std::string& text) { return builder_.CreateSharedString(text); }

  template <class Integer>
  Offset<fb::Numbers> encode(const std::vector<Integer>& numbers) {
    const std::vector<int64_t> items(numbers.begin(), numbers.end());
    return fb::CreateNumbersDirect(builder_, &items);
  }

  static fb::Term encode(const Size::Term& term) { return {term.value, static_cast<uint8_t>(term.op)}; }

  Offset<fb::Size> encode(const Size& size) {
    const auto terms = encode_all(size.terms());
    return fb::CreateSizeDirect(builder_, &terms);
  }

  Offset<fb::Dimension> encode(const Dimension& dim) {
    return fb::CreateDimension(builder_, encode(dim.name), dim.min, dim.max);
  }

  Offset<fb::Port> encode(const Port& port) {
    const auto name = encode(port.name);
    const auto shape = encode_list(port.shape);
    return fb::CreatePort(builder_, name, static_cast<uint8_t>(port.dtype), shape, port.most_bytes);
  }

  Offset<fb::State> encode(const State& state) {
    const auto input = encode(state.input);
    return fb::CreateStateDirect(builder_, input, encode(state.output), &state.capacity,
                                 state.initial_weight.value_or(-1));
  }

  Offset<fb::Weight> encode(const Array& weight) {
    return fb::CreateWeightDirect(builder_, static_cast<uint8_t>(weight.dtype()), &weight.shape(),
                                  store(bytes_of(weight)));
  }

  static fb::Location encode(const Location& location) {
    return {location.position, static_cast<uint8_t>(location.space)};
  }

  Offset<fb::Source> encode(const std::pair<const std::string, std::string>& source) {
    return fb::CreateSourceDirect(builder_, source.first.c_str(), store(source.second));
  }

  Offset<fb::Sharding> encode(const std::pair<std::string, std::string>& entry) {
    const auto value = encode(entry.first);
    return fb::CreateSharding(builder_, value, encode(entry.second));
  }

  Offset<fb::Partition> encode(const Partition& partition) {
    const auto shardings = encode_all(partition.shardings);
    return fb::CreatePartitionDirect(builder_, partition.ranks, partition.rank_dim, partition.mesh.c_str(),
                                     &shardings);
  }

  Offset<fb::Launch> encode(const Launch& launch) {
    const auto args = encode_all(launch.args);
    const auto nodes = encode_all(launch.nodes);
    const auto modules = encode_all(launch.modules);
    return fb::CreateLaunchDirect(builder_, launch.kernel.c_str(), &args, &nodes,
                                  launch.indexing_nodes.c_str(), launch.flops, launch.bytes,
                                  launch.schedule.c_str(), encode(launch.blocks), launch.threads,
                                  &launch.dims, &modules, launch.shared_bytes);
  }

  Offset<fb::Copy> encode(const Copy& copy) {
    const fb::Location from = encode(copy.from);
    const fb::Location to = encode(copy.to);
    return fb::CreateCopy(builder_, &from, &to, encode(copy.bytes));
  }

  Offset<fb::Measure> encode(const Measure& measure) {
    const fb::Location from = encode(measure.from);
    return fb::CreateMeasure(builder_, &from, static_cast<uint8_t>(measure.dtype), measure.dim);
  }

  Offset<fb::Assign> encode(const Assign& assign) {
    return fb::CreateAssign(builder_, assign.dim, encode(assign.value));
  }
  Offset<fb::Jump> encode(const Jump& jump) {
    return fb::CreateJump(builder_, encode(jump.unless), jump.target);
  }

  Offset<fb::Require> encode(const Require& require) {
    const auto condition = encode(require.condition);
    return fb::CreateRequire(builder_, condition, encode(require.message));
  }

  Offset<fb::Exchange> encode(const Exchange& exchange) {
    const Collective& collective = exchange.collective;
    const auto groups = encode_all(collective.groups);
    const fb::Location from = encode(exchange.from);
    const fb::Location to = encode(exchange.to);
    return fb::CreateExchangeDirect(
        builder_, static_cast<uint8_t>(collective.kind), static_cast<uint8_t>(collective.reduction), &groups,
        collective.cause.c_str(), collective.assembles_output, &from, &to,
        static_cast<uint8_t>(exchange.dtype), encode(exchange.count), exchange.bytes);
  }

  Offset<fb::Transfer> encode(const Transfer& transfer) {
    const fb::Location slow = encode(transfer.slow);
    return fb::CreateTransfer(builder_, &slow, transfer.arena_offset, transfer.bytes, transfer.is_eviction,
                              transfer.is_background, transfer.is_window, encode(transfer.operand));
  }

  Offset<fb::Await> encode(const Await& await) { return fb::CreateAwait(builder_, await.transfer); }

  Offset<fb::Streaming> encode(const Streaming& streaming) {
    return fb::CreateStreaming(builder_, streaming.limit_bytes, streaming.spill_bytes,
                               streaming.stall_seconds);
  }

  template <class Table>
  Offset<fb::Step> as_step(Offset<Table> action) {
    return fb::CreateStep(builder_, fb::ActionTraits<Table>::enum_value, action.Union());
  }

  Offset<fb::Step> encode(const Step& step) {
    return std::visit([this](const auto& action) { return as_step(encode(action)); }, step);
  }

  Offset<fb::Variant> encode_variant(const Program& program, const Signature& signature) {
    const Code& code = program.code;
    const auto target = encode(code.target);
    const auto triple = encode(code.triple);
    const auto architecture = encode(code.architecture);
    const auto precision = encode(program.precision);
    const auto features = encode_list(code.features);
    const auto library = store(code.library);
    const auto portable = store(code.portable);
    const auto weights = encode_list(program.weights);
    const auto steps = encode_list(program.steps);
    const auto sources = encode_list(program.sources);
    const auto states = encode_list(program.states);
    const auto shards = encode_list(program.shards);
    const auto streaming = program.streaming ? encode(*program.streaming) : 0;
    return fb::CreateVariant(builder_, target, triple, features, kernel_abi_version, library, weights, steps,
                             program.arena_bytes, program.arena_lower_bound_bytes, sources, architecture,
                             portable, states, shards, streaming, precision, signature.inputs,
                             signature.outputs, signature.dims, signature.partition);
  }

  template <class Range>
  auto encode_all(const Range& items) -> std::vector<decltype(encode(*items.begin()))> {
    std::vector<decltype(encode(*items.begin()))> encoded;
    encoded.reserve(items.size());
    for (const auto& item : items) encoded.push_back(encode(item));
    return encoded;
  }

  template <class Range>
  auto encode_list(const Range& items) -> Offset<flatbuffers::Vector<decltype(encode(*items.begin()))>> {
    return builder_.CreateVector(encode_all(items));
  }

  /// By their contents: the blobs of this variant, and of those before it.
  std::map<std::string_view, Offset<fb::Blob>> stored_;
  std::map<std::string_view, Offset<fb::Blob>> earlier_;
  ContainerWriter container_;
  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace

void write_module_file(const std::filesystem::path& path, const Program& program) {
  write_module_file(path, std::span(&program, 1));
}

void write_module_file(const std::filesystem::path& path, std::span<const Program> variants) {
  ModuleWriter(path).write(variants);
}

}  // namespace heddle::runtime
