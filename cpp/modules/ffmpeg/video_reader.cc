// All of a video's packets are listed first, and their times give each frame its number. The bytes
// of an MP4's packets are fetched only to be decoded. Each packet goes to the decoder with its
// number in place of its time, so a frame that comes out is known for sure.
//
// Where packets have no times, as in AVI, or not every packet gives a frame, the frames are counted
// by decoding all of them once.
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>

#include "einkorn/base/interpreter.h"
#include "modules/ffmpeg/frames.h"

namespace einkorn {
namespace {

class FfmpegVideoReader final : public VideoReader {
 public:
  FfmpegVideoReader(MediaFile& file, Container container)
      : file_(file),
        demuxer_(file, container, AVMEDIA_TYPE_VIDEO),
        decoder_(demuxer_.open_decoder()) {
    list_packets(container == Container::mp4);
    is_counted_ = !has_a_frame_for_each_packet();
    is_counted_ ? count_frames() : sort_frames();
    if (times_.empty()) demuxer_.fail("it has no frame");
  }

  const std::vector<double>& times() const override { return times_; }
  Orientation orientation() const override { return orientation_of(demuxer_.stream()); }

  void choose(std::vector<std::int64_t> frames) override {
    for (const std::int64_t frame : frames) ++wanted_[frame].uses;
    chosen_.assign(frames.begin(), frames.end());
    plan_runs(is_counted_ ? Reach::from_start : Reach::least);
  }

  YuvFrame next() override {
    const std::int64_t number = chosen_.front();
    chosen_.pop_front();
    Wanted& wanted = wanted_.at(number);
    while (!wanted.frame) {
      if (take_frame()) continue;
      if (reach_ == Reach::from_start)
        demuxer_.fail(fmt::format("frame {} cannot be decoded", number));
      plan_runs(reach_ == Reach::least ? Reach::further : Reach::from_start);
    }
    current_ = allocated(av_frame_clone(wanted.frame.get()));
    if (--wanted.uses == 0) wanted_.erase(number);
    // What is still in the decoder may have been a reference for the frames that have come.
    while (chosen_.empty() && take_frame()) {
    }
    return as_yuv(*current_);
  }

 private:
  struct Packet {
    std::int64_t time;
    std::int64_t offset;
    int size;
    bool is_key;
    bool is_shown;            // An edit list may leave it out.
    InFfmpeg<AVPacket> held;  // Null if its bytes are at `offset`, and it has nothing else.
    std::int64_t frame = -1;
  };

  // How much is decoded. Each is tried if a frame did not come with the one before it.
  enum class Reach : std::uint8_t {
    least,
    further,     // H.264 withholds what is still in the decoder soon after an open group begins.
    from_start,  // A packet that is marked as a keyframe may only begin a gradual refresh.
  };

  // Packets that are decoded in a row.
  struct Run {
    std::size_t next;
    std::size_t end;
    std::int64_t first_time;  // Those after a keyframe that are shown before it need earlier ones.
  };

  struct Wanted {
    int uses = 0;
    InFfmpeg<AVFrame> frame;
  };

  void list_packets(bool has_offsets) {
    check_frame_count(avformat_index_get_entries_count(&demuxer_.stream()));
    const InFfmpeg<AVPacket> packet = allocated(av_packet_alloc());
    while (demuxer_.read(*packet, !has_offsets)) {
      if (packet->size == 0) continue;
      check_frame_count(std::ssize(packets_) + 1);
      packets_.push_back({packet->pts, packet->pos, packet->size,
                          (packet->flags & AV_PKT_FLAG_KEY) != 0,
                          (packet->flags & AV_PKT_FLAG_DISCARD) == 0, nullptr});
      if (has_offsets && static_cast<std::uint64_t>(packet->pos) + packet->size > file_.size())
        demuxer_.fail("a frame lies past the end of the file");
      if (has_offsets) av_buffer_unref(&packet->buf), packet->data = nullptr, packet->size = 0;
      if (has_offsets && packet->side_data_elems == 0) continue;
      packets_.back().held = allocated(av_packet_alloc());
      av_packet_move_ref(packets_.back().held.get(), packet.get());
    }
    has_offsets_ = has_offsets;
  }

  bool has_a_frame_for_each_packet() const {
    // VP8 gives its hidden frames packets of their own, and a field of a picture may have one too.
    const AVCodecParameters& stated = *demuxer_.stream().codecpar;
    if (packets_.empty() || !packets_[0].is_key || stated.codec_id == AV_CODEC_ID_VP8 ||
        stated.field_order > AV_FIELD_PROGRESSIVE)
      return false;
    return std::ranges::none_of(packets_, [&](const Packet& packet) {
      return packet.time == AV_NOPTS_VALUE || (packet.is_shown && packet.time < packets_[0].time);
    });
  }

  double seconds(std::int64_t ticks) const {
    return static_cast<double>(ticks) * av_q2d(demuxer_.stream().time_base);
  }

  void sort_frames() {
    for (std::size_t i = 0; i < packets_.size(); ++i) {
      if (packets_[i].is_shown) packet_of_.push_back(i);
    }
    std::ranges::stable_sort(packet_of_, {}, [&](std::size_t i) { return packets_[i].time; });
    for (const std::size_t i : packet_of_) {
      packets_[i].frame = std::ssize(times_);
      times_.push_back(seconds(packets_[i].time));
    }
  }

  void count_frames() {
    runs_ = {{0, packets_.size(), INT64_MIN}};
    const bool has_times = std::ranges::count(packets_, AV_NOPTS_VALUE, &Packet::time) == 0;
    const AVRational rate = demuxer_.stream().avg_frame_rate;
    while (const Packet* packet = decode()) {
      if (!packet->is_shown) continue;
      const auto number = static_cast<double>(times_.size());
      times_.push_back(has_times      ? seconds(packet->time)
                       : rate.num > 0 ? number / av_q2d(rate)
                                      : number * seconds(1));
    }
    std::ranges::sort(times_);
  }

  void plan_runs(Reach reach) {
    reach_ = reach;
    counted_ = 0;
    runs_.clear();
    if (is_decoder_used_) decoder_ = demuxer_.open_decoder();
    if (is_counted_) return runs_.push_back({0, packets_.size(), INT64_MIN});
    for (const auto& [frame, wanted] : wanted_) {
      const std::size_t last = packet_of_[frame];
      // It looks no further back than the run before, which it then joins.
      const std::size_t reached = runs_.empty() ? 0 : runs_.back().end;
      const std::size_t end = std::min(last + (reach == Reach::least ? 1 : 32), packets_.size());
      std::size_t first = reach == Reach::from_start ? 0 : last;
      while (first > reached &&
             (!packets_[first].is_key || packets_[first].time > packets_[last].time))
        --first;
      if (!runs_.empty() && first <= reached) {
        runs_.back().end = std::max(reached, end);
      } else {
        runs_.push_back({first, end, first == 0 ? INT64_MIN : packets_[first].time});
      }
    }
  }

  // Keeps the next frame if it is wanted. False if the runs have no more.
  bool take_frame() {
    const Packet* packet = decode();
    if (packet == nullptr) return false;
    const std::int64_t number = !is_counted_ ? packet->frame : packet->is_shown ? counted_++ : -1;
    if (const auto found = wanted_.find(number); found != wanted_.end())
      found->second.frame = allocated(av_frame_clone(frame_.get()));
    // Counted frames have all been checked already.
    if (is_counted_ && (wanted_.empty() || number >= wanted_.rbegin()->first)) runs_.clear();
    return true;
  }

  // Sets frame_, and returns its packet. Null after the last run.
  const Packet* decode() {
    const FfmpegLog log;
    is_decoder_used_ = true;
    while (!runs_.empty()) {
      const int status = avcodec_receive_frame(decoder_.get(), frame_.get());
      if (status == AVERROR(EAGAIN)) {
        demuxer_.check(send_next(runs_.front()), log);
      } else if (status == AVERROR_EOF) {
        avcodec_flush_buffers(decoder_.get());
        runs_.pop_front();
      } else {
        demuxer_.check(status, log);
        const bool is_damaged =
            frame_->decode_error_flags != 0 || (frame_->flags & AV_FRAME_FLAG_CORRUPT) != 0;
        if (is_damaged) demuxer_.check(AVERROR_INVALIDDATA, log);
        // Of an AVI's packed frames, the last has no number.
        return &packets_[std::min(static_cast<std::size_t>(frame_->pts), packets_.size() - 1)];
      }
    }
    return nullptr;
  }

  int send_next(Run& run) {
    check_interrupt();
    while (run.next < run.end && packets_[run.next].time < run.first_time) ++run.next;
    if (run.next == run.end) return avcodec_send_packet(decoder_.get(), nullptr);
    const Packet& listed = packets_[run.next];
    av_packet_unref(sent_.get());
    if ((has_offsets_ ? av_new_packet(sent_.get(), listed.size)
                      : av_packet_ref(sent_.get(), listed.held.get())) < 0)
      throw std::bad_alloc();
    if (has_offsets_)
      file_.read(listed.offset, {sent_->data, static_cast<std::size_t>(listed.size)});
    file_.rethrow();
    if (has_offsets_ && listed.held && av_packet_copy_props(sent_.get(), listed.held.get()) < 0)
      throw std::bad_alloc();
    sent_->flags = listed.is_key ? AV_PKT_FLAG_KEY : 0;
    sent_->pts = sent_->dts = static_cast<std::int64_t>(run.next++);
    decoder_->skip_frame = is_counted_ || wanted_.contains(listed.frame) || !may_skip()
                               ? AVDISCARD_DEFAULT
                               : AVDISCARD_NONREF;
    return avcodec_send_packet(decoder_.get(), sent_.get());
  }

  // In HEVC, a frame that is no reference for its own temporal layer may be one for a higher layer.
  bool may_skip() const {
    const AVCodecParameters& stated = *demuxer_.stream().codecpar;
    if (stated.codec_id != AV_CODEC_ID_HEVC)
      return stated.codec_id == AV_CODEC_ID_H264 || stated.codec_id == AV_CODEC_ID_MPEG4;
    return stated.extradata_size > 22 && stated.extradata[0] == 1 &&
           (stated.extradata[21] >> 3 & 7) == 1;
  }

  MediaFile& file_;
  Demuxer demuxer_;
  InFfmpeg<AVCodecContext> decoder_;
  InFfmpeg<AVPacket> sent_ = allocated(av_packet_alloc());
  InFfmpeg<AVFrame> frame_ = allocated(av_frame_alloc());
  InFfmpeg<AVFrame> current_;
  bool has_offsets_ = false;
  bool is_counted_ = false;
  bool is_decoder_used_ = false;
  Reach reach_ = Reach::least;

  std::vector<Packet> packets_;  // In the order of decoding.
  std::vector<double> times_;
  std::vector<std::size_t> packet_of_;  // Each frame's, unless they are counted.

  std::deque<std::int64_t> chosen_;
  std::map<std::int64_t, Wanted> wanted_;
  std::deque<Run> runs_;
  std::int64_t counted_ = 0;
};

}  // namespace

VideoReader* einkorn_open_video(MediaFile& file, Container container) {
  return new FfmpegVideoReader(file, container);
}

}  // namespace einkorn
