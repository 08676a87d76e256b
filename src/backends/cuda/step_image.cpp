#include "backends/cuda/step_image.h"

#include "plan/host_ops.h"

namespace puna::cuda {

template <class T>
Pointer<const T> StepImage::append(const std::vector<T>& table) {
  const size_t at = round_up(bytes_.size(), alignof(T));
  bytes_.resize(at + table.size() * sizeof(T));
  std::ranges::copy(table, reinterpret_cast<T*>(bytes_.data() + at));
  return {at};
}

void StepImage::add_inputs(const Plan& plan, const Step& step, ThreadPool& pool) {
  const Entry& entry = plan.entries.at(step.role);
  std::vector<const Op*> inputs;
  for (const Op& op : entry.ops) {
    if (is_input(op)) inputs.push_back(&op);
  }
  const size_t width = input_width(plan, entry);
  bytes_.resize(kInputsAt + sizeof(float) * width * step.tokens.size());
  pool.run(step.rows(Rows::tokens), [&](int row, int /*thread*/) {
    float* next = reinterpret_cast<float*>(bytes_.data() + kInputsAt) + row * width;
    for (const Op* op : inputs) {
      const std::span out(next, plan.values[op->output].width);
      make_host_row(op->kind, step, {}, row, out);
      next += out.size();
    }
  });
}

void StepImage::add_sequences(const Step& step, const Pages& pages) {
  std::vector<Span> sequences;
  std::vector<Span> runs;
  std::vector<int> sequence_of_row(step.tokens.size());
  std::vector<int> tables;
  std::vector<Pointer<uint8_t>> addresses;
  for (const SequenceRows& own : step.sequences) {
    if (own.rows == 0) continue;
    const Span span{
        own.first_row,     own.rows, own.first_cell, own.prefix_cells, own.first_cell + own.rows,
        int(tables.size())};
    std::fill_n(&sequence_of_row[own.first_row], own.rows, int(sequences.size()));
    sequences.push_back(span);
    for (int done = 0; done < own.rows; done += kRunRows) {
      Span& run = runs.emplace_back(span);
      run.first_row += done;
      run.first_cell += done;
      run.rows = std::min(kRunRows, own.rows - done);
      data_.longest_run = std::max(data_.longest_run, run.rows);
    }
    for (const std::vector<PageId>& table : own.pages) {
      tables.push_back(int(addresses.size()));
      for (const PageId page : table) addresses.push_back({pages.address_of(page)});
    }
    data_.most_pages = std::max(data_.most_pages, divide_up(span.end_cell, kPageCells));
  }
  data_.sequence_count = int(sequences.size());
  data_.run_count = int(runs.size());
  data_.sequences = append(sequences);
  data_.runs = append(runs);
  data_.sequence_of_row = append(sequence_of_row);
  data_.tables = append(tables);
  data_.pages = append(addresses);
}

void StepImage::make(const Plan& plan, const Step& step, const Pages& pages, ThreadPool& pool) {
  const size_t adapters = plan.adapters.size();
  data_ = {.rows = {step.rows(Rows::tokens), step.rows(Rows::outputs)}, .adapters = int(adapters)};
  add_inputs(plan, step, pool);
  add_sequences(step, pages);
  data_.outputs = append(step.outputs);
  std::vector<float> scales(step.tokens.size() * adapters);
  for (size_t row = 0; row < step.tokens.size(); ++row) {
    std::ranges::copy(step.tokens[row].adapter_scales, scales.data() + row * adapters);
  }
  data_.adapter_scales = append(scales);
}

const uint8_t* StepImage::bytes_for(Address address, Address scratch) {
  for (Address* offset :
       {&data_.sequences.address, &data_.runs.address, &data_.sequence_of_row.address,
        &data_.outputs.address, &data_.tables.address, &data_.pages.address,
        &data_.adapter_scales.address}) {
    *offset += address;
  }
  data_.scratch = {scratch};
  store_unaligned(bytes_.data(), data_);
  return bytes_.data();
}

}  // namespace puna::cuda
