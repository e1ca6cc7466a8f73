package datasets

import "time"

// bailianKind is Alibaba's Qwen-Bailian traces. Only chat_id tells them from Mooncake's.
var bailianKind = &kind{
	name:  "bailian",
	timed: true,
	is:    func(r *row) bool { return r.has("chat_id", "timestamp", "input_length", "output_length") },
	read: func(_ *rowDecoder, r *row, s *Sample) (err error) {
		s.ID = r.get("chat_id").label()
		if parent := r.get("parent_chat_id").label(); parent != "-1" {
			s.Parent = parent
		}
		if s.At, err = r.time("timestamp", time.Second); err != nil {
			return err
		}
		return readHashed(r, 16, s)
	},
}
