#include <algorithm>
#include <utility>

#include "runtime/kernel_abi.h"
#include "runtime/manifest_generated.h"
#include "runtime/module_file.h"
#include "support/error.h"

namespace heddle::runtime {
namespace {

const fb::Manifest& manifest_of(const ContainerReader& verified) {
  return *fb::GetManifest(verified.manifest().data());
}

std::shared_ptr<const ContainerReader> open_verified(const std::filesystem::path& path) {
  auto container = std::make_shared<const ContainerReader>(path);
  const std::string_view bytes = container->manifest();
  container->require(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "its manifest is too large");
  constexpr flatbuffers::uoffset_t most_depth = 64;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), most_depth,
                                 /*most tables*/ static_cast<flatbuffers::uoffset_t>(bytes.size()));
  container->require(fb::VerifyManifestBuffer(verifier), "its manifest is malformed");
  container->require(manifest_of(*container).variants()->size() > 0, "it has no code");
  return container;
}

/// FlatBuffers' verifier checks the alignment of a vector's length, but not that of wider elements.
template <class T>
const flatbuffers::Vector<T>& aligned(const ContainerReader& container, const flatbuffers::Vector<T>* items) {
  const auto address = reinterpret_cast<uintptr_t>(items->Data());
  container.require(items->size() == 0 || address % alignof(std::remove_pointer_t<T>) == 0,
                    "its manifest has a misaligned list");
  return *items;
}

Blob blob_of(const ContainerReader& container, const fb::Blob* blob) {
  const auto& checksums = aligned(container, blob->checksums());
  return {blob->offset(), blob->size(), {checksums.begin(), checksums.end()}};
}

/// Turns tables into their parts of a program, and checks each index against what has been read before it.
class Decoder {
 public:
  Decoder(const ContainerReader& container, const Program& program, size_t step_count)
      : container_(container), program_(program), step_count_(step_count) {}

  static int64_t decode(int64_t number) { return number; }
  static std::string decode(const flatbuffers::String* text) { return text->str(); }
  static Size::Term decode(const fb::Term* term) {
    return {static_cast<Size::Op>(term->op()), term->value()};
  }
  static std::pair<std::string, std::string> decode(const fb::Sharding* entry) {
    return {entry->value()->str(), entry->sharding()->str()};
  }

  template <class T>
  auto decode_all(const flatbuffers::Vector<T>* items) const {
    std::vector<decltype(decode(items->Get(0)))> decoded;
    for (const auto item : aligned(container_, items)) decoded.push_back(decode(item));
    return decoded;
  }

  Dimension decode(const fb::Dimension* dim) const {
    container_.require(dim->min() <= dim->max(), "a dimension has an empty range");
    return {dim->name()->str(), dim->min(), dim->max()};
  }

  Size decode(const fb::Size* stored) const {
    Size size(decode_all<const fb::Term*>(stored->terms()));
    container_.require(size.is_well_formed(program_.dims.size()), "a size is malformed");
    return size;
  }

  Port decode(const fb::Port* port) const {
    container_.require(port->most_bytes() >= 0, "an input or output has a negative size");
    return {port->name()->str(), dtype(port->dtype()), decode_all(port->shape()), port->most_bytes()};
  }

  Array decode(const fb::Weight* weight) const {
    const auto bytes = std::make_shared<Array>(container_.view(blob_of(container_, weight->data())));
    Array array(dtype(weight->dtype()), decode_all(weight->shape()), bytes->data(), bytes);
    container_.require(array.bytes() == bytes->bytes(), "a weight's size does not match its shape");
    return array;
  }

  State decode(const fb::State* stored) const {
    State state{decode(stored->input()), decode(stored->output()), decode_all(stored->capacity())};
    container_.require(state.input.shape.size() == state.capacity.size() &&
                           state.output.shape.size() == state.capacity.size(),
                       "the shapes of a state differ in rank");
    container_.require(
        std::cmp_equal(Array(state.input.dtype, state.capacity, nullptr).bytes(), state.input.most_bytes),
        "a state's size does not match its capacity");
    if (stored->initial_weight() >= 0)
      state.initial_weight = index(stored->initial_weight(), program_.weights.size(), "weight");
    return state;
  }

  Partition decode(const fb::Partition* stored) const {
    container_.require(stored->ranks() > 0, "it has no ranks");
    return {stored->ranks(), dim(stored->rank_dim()), stored->mesh()->str(), decode_all(stored->shardings())};
  }

  /// The weight of each rank.
  std::vector<int64_t> decode(const fb::Numbers* shards) const {
    container_.require(shards->items()->size() == ranks(), "a rank has no shard of a weight");
    for (const int64_t weight : aligned(container_, shards->items()))
      index(weight, program_.weights.size(), "weight");
    return decode_all(shards->items());
  }

  Location decode(const fb::Location* stored) const {
    const auto space = static_cast<Space>(stored->space());
    return {space, index(stored->position(), size_of(space), "buffer")};
  }

  Step decode(const fb::Step* step) const {
    if (const auto* launch = step->action_as_Launch()) return decode(launch);
    if (const auto* exchange = step->action_as_Exchange()) return decode(exchange);
    if (const auto* transfer = step->action_as_Transfer()) return decode(transfer);
    if (const auto* await = step->action_as_Await())
      return Await{index(await->transfer(), step_count_, "step")};
    if (const auto* copy = step->action_as_Copy()) return decode(copy);
    if (const auto* measure = step->action_as_Measure()) return decode(measure);
    if (const auto* assign = step->action_as_Assign())
      return Assign{dim(assign->dim()), decode(assign->value())};
    if (const auto* jump = step->action_as_Jump())
      return Jump{decode(jump->unless()), index(jump->target(), step_count_ + 1, "step")};
    const auto* require = step->action_as_Require();
    container_.require(require != nullptr, "it has an unknown kind of step");
    return Require{decode(require->condition()), require->message()->str()};
  }

 private:
  Copy decode(const fb::Copy* stored) const {
    Size bytes = decode(stored->bytes());
    const int64_t known_bytes = bytes.as_constant().value_or(0);
    return {source(stored->from(), known_bytes), destination(stored->to(), known_bytes), std::move(bytes)};
  }

  Measure decode(const fb::Measure* stored) const {
    const DType type = dtype(stored->dtype());
    container_.require(type == DType::i64 || type == DType::boolean,
                       "it measures what is no size or condition");
    return {source(stored->from(), static_cast<int64_t>(heddle::size_of(type))), type, dim(stored->dim())};
  }

  Launch decode(const fb::Launch* stored) const {
    container_.require(stored->threads() >= 0 && stored->shared_bytes() >= 0, "a launch has a negative size");
    for (const int64_t number : aligned(container_, stored->dims())) dim(number);
    std::vector<Location> args;
    for (const fb::Location* arg : aligned(container_, stored->args())) args.push_back(source(arg, 0));
    return {.kernel = stored->kernel()->str(),
            .args = std::move(args),
            .nodes = decode_all(stored->nodes()),
            .indexing_nodes = stored->indexing_nodes()->str(),
            .flops = stored->flops(),
            .bytes = stored->bytes(),
            .schedule = stored->schedule()->str(),
            .blocks = decode(stored->blocks()),
            .threads = stored->threads(),
            .dims = decode_all(stored->dims()),
            .modules = decode_all(stored->modules()),
            .shared_bytes = stored->shared_bytes()};
  }

  Exchange decode(const fb::Exchange* stored) const {
    Collective collective{.kind = enumerator(stored->kind(), CollectiveKind::permute, "collective"),
                          .reduction = enumerator(stored->reduction(), Reduction::max, "reduction"),
                          .cause = stored->cause()->str(),
                          .assembles_output = stored->assembles_output()};
    container_.require(program_.partition && stored->groups()->size() > 0, "a collective has no ranks");
    for (const fb::Numbers* group : *stored->groups()) {
      const size_t size =
          collective.kind == CollectiveKind::permute ? 2 : stored->groups()->Get(0)->items()->size();
      container_.require(size > 0 && group->items()->size() == size,
                         "a collective has a group of the wrong size");
      std::vector<int32_t>& members = collective.groups.emplace_back();
      for (const int64_t rank : aligned(container_, group->items()))
        members.push_back(static_cast<int32_t>(index(rank, ranks(), "rank")));
    }
    return {std::move(collective),  source(stored->from(), 0), destination(stored->to(), 0),
            dtype(stored->dtype()), decode(stored->count()),   stored->bytes()};
  }

  Transfer decode(const fb::Transfer* stored) const {
    Transfer transfer{decode(stored->slow()),  stored->arena_offset(),  stored->bytes(),
                      stored->is_eviction(),   stored->is_background(), stored->is_window(),
                      stored->operand()->str()};
    const auto fits = [&](int64_t offset, int64_t size) {
      return offset >= 0 && offset <= size && transfer.bytes >= 0 && transfer.bytes <= size - offset;
    };
    container_.require(program_.streaming && fits(transfer.arena_offset, program_.arena_bytes),
                       "a transfer is outside the arena");
    for (int64_t rank = 0; rank < static_cast<int64_t>(ranks()); ++rank) {
      const auto [space, position] = on_rank(program_, transfer.slow, rank);
      container_.require(space == Space::spill
                             ? fits(position, program_.streaming->spill_bytes)
                             : space == Space::weight && !transfer.is_eviction &&
                                   std::cmp_equal(program_.weights[position].bytes(), transfer.bytes),
                         "a transfer does not match what it copies");
    }
    return transfer;
  }

  /// Where a step reads at least so many bytes.
  Location source(const fb::Location* stored, int64_t bytes) const {
    const Location location = decode(stored);
    container_.require(location.space != Space::spill, "a step that is no transfer reaches an evicted value");
    container_.require(bytes >= 0 && bytes <= room_at(location), "a step runs past the end of a buffer");
    return location;
  }

  Location destination(const fb::Location* stored, int64_t bytes) const {
    const Location location = source(stored, bytes);
    container_.require(
        location.space == Space::arena || location.space == Space::output || location.space == Space::state,
        "a step overwrites an input or a weight");
    return location;
  }

  int64_t room_at(const Location& location) const {
    const auto [space, position] = on_rank(program_, location, 0);
    switch (space) {
      case Space::input: return program_.inputs[position].most_bytes;
      case Space::output: return program_.outputs[position].most_bytes;
      case Space::state: return program_.states[position].input.most_bytes;
      case Space::weight: return static_cast<int64_t>(program_.weights[position].bytes());
      default: return program_.arena_bytes - position;
    }
  }

  size_t size_of(Space space) const {
    switch (space) {
      case Space::input: return program_.inputs.size();
      case Space::output: return program_.outputs.size();
      case Space::weight: return program_.weights.size();
      case Space::arena: return static_cast<size_t>(program_.arena_bytes) + 1;
      case Space::state: return program_.states.size();
      case Space::shard: return program_.shards.size();
      case Space::spill:
        return program_.streaming ? std::max<int64_t>(program_.streaming->spill_bytes, 0) : 0;
    }
    return 0;
  }

  size_t ranks() const { return program_.partition ? program_.partition->ranks : 1; }

  int64_t index(int64_t number, size_t count, std::string_view what) const {
    if (static_cast<size_t>(number) >= count)
      container_.require(false, fmt::format("it names a {} that does not exist", what));
    return number;
  }
  int64_t dim(int64_t number) const { return index(number, program_.dims.size(), "dimension"); }

  template <class Enum>
  Enum enumerator(uint8_t number, Enum last, std::string_view what) const {
    if (number > static_cast<uint8_t>(last))
      container_.require(false, fmt::format("it has an unknown {}", what));
    return static_cast<Enum>(number);
  }
  DType dtype(uint8_t number) const { return enumerator(number, DType::f64, "element type"); }

  const ContainerReader& container_;
  const Program& program_;
  size_t step_count_;
};

}  // namespace

ModuleFile::ModuleFile(const std::filesystem::path& path) : ModuleFile(open_verified(path), 0) {}

std::vector<ModuleFile> ModuleFile::open_variants(const std::filesystem::path& path) {
  const auto container = open_verified(path);
  std::vector<ModuleFile> variants;
  while (variants.size() < manifest_of(*container).variants()->size())
    variants.push_back(ModuleFile(container, variants.size()));
  return variants;
}

ModuleFile::ModuleFile(std::shared_ptr<const ContainerReader> container, size_t variant_index)
    : container_(std::move(container)) {
  const fb::Manifest& manifest = manifest_of(*container_);
  const fb::Variant& variant = *manifest.variants()->Get(variant_index);
  if (variant.kernel_abi_version() != kernel_abi_version) {
    fail("\"{}\" has kernels of ABI version {}, but this runtime calls version {}; compile the model again",
         container_->name(), variant.kernel_abi_version(), kernel_abi_version);
  }

  const Decoder decoder(*container_, program_, variant.steps()->size());
  program_.code = {.target = variant.target()->str(),
                   .triple = variant.triple()->str(),
                   .features = decoder.decode_all(variant.features()),
                   .library = std::string(container_->read(blob_of(*container_, variant.library()))),
                   .architecture = variant.architecture()->str(),
                   .portable = std::string(container_->read(blob_of(*container_, variant.portable())))};
  container_->require(variant.arena_bytes() >= 0, "its arena has a negative size");
  program_.arena_bytes = variant.arena_bytes();
  program_.arena_lower_bound_bytes = variant.arena_lower_bound_bytes();
  if (variant.precision() != nullptr) program_.precision = variant.precision()->str();
  const auto read_signature = [&](const auto& table) {
    container_->require(table.dims() != nullptr && table.inputs() != nullptr && table.outputs() != nullptr,
                        "a variant has no inputs and outputs");
    program_.dims = decoder.decode_all(table.dims());
    if (table.partition() != nullptr) program_.partition = decoder.decode(table.partition());
    program_.inputs = decoder.decode_all(table.inputs());
    program_.outputs = decoder.decode_all(table.outputs());
  };
  if (variant_index == 0) {
    read_signature(manifest);
  } else {
    read_signature(variant);
  }
  program_.weights = decoder.decode_all(variant.weights());
  program_.states = decoder.decode_all(variant.states());
  program_.shards = decoder.decode_all(variant.shards());
  if (const fb::Streaming* streaming = variant.streaming())
    program_.streaming = {streaming->limit_bytes(), streaming->spill_bytes(), streaming->stall_seconds()};
  program_.steps = decoder.decode_all(variant.steps());
  for (const Step& step : program_.steps) {
    const auto* await = std::get_if<Await>(&step);
    if (await == nullptr) continue;
    const auto* transfer = std::get_if<Transfer>(&program_.steps[await->transfer]);
    container_->require(transfer != nullptr && transfer->is_background,
                        "it awaits a step that is no background transfer");
  }
  for (const fb::Weight* weight : *variant.weights())
    weights_.push_back(blob_of(*container_, weight->data()));
  for (const fb::Source* source : *variant.sources())
    sources_[source->kind()->str()] = blob_of(*container_, source->text());
}

void ModuleFile::verify_weight(size_t index) const { container_->read(weights_[index]); }

void ModuleFile::read_weight(size_t index, void* to) const { container_->read_into(weights_[index], to); }

std::map<std::string, std::string> ModuleFile::read_sources() const {
  std::map<std::string, std::string> sources;
  for (const auto& [kind, blob] : sources_) sources[kind] = container_->read(blob);
  return sources;
}

}  // namespace heddle::runtime
