using System.Numerics;
using NWaves.Audio;
using NWaves.FeatureExtractors;
using NWaves.FeatureExtractors.Options;
using NWaves.Filters.Base;
using NWaves.Filters.Fda;
using NWaves.Operations;
using NWaves.Signals;
using NWaves.Windows;
using TfMirror.Recording;

namespace Libraries;

/// <summary>The log-mel spectrogram for openai/whisper-tiny, by NWaves.</summary>
internal static class Whisper
{
    private const int Rate = 16_000, Frame = 400, Hop = 160, Bands = 80, Frames = 3000;
    private const float Floor = 1e-10f;

    private static readonly Complex[] Turns =
        Enumerable.Range(0, Frame).Select(step => Complex.FromPolarCoordinates(1, -2 * Math.PI * step / Frame)).ToArray();

    public static ShapedArray Naive(string path)
    {
        var extractor = new FilterbankExtractor(new FilterbankOptions
        {
            SamplingRate = Rate,
            FrameSize = Frame,
            HopSize = Hop,
            Window = WindowType.Hann,
            FilterBank = FilterBanks.MelBankSlaney(Bands, 512, Rate),
            NonLinearity = NonLinearityType.Log10,
            LogFloor = Floor,
        });
        DiscreteSignal sound = Operation.Resample(Read(path)[Channels.Left], Rate);
        return Scaled(extractor.ComputeFrom(CutOrPadded(sound, (Frames - 1) * Hop + Frame)));
    }

    /// <summary>At 16 kHz it has Python's values. At other rates, its resampler has another filter.</summary>
    public static ShapedArray Right(string path)
    {
        float[] samples = CutOrPadded(ResampledInTime(Read(path)[Channels.Average]), Frames * Hop);
        // NWaves's windows are symmetric. All but the last value of a longer one is periodic.
        float[] window = Window.Hann(Frame + 1)[..Frame];
        float[][] filters = FilterBanks.MelBankSlaney(Bands, Frame, Rate);
        var frames = new List<float[]>();
        for (int frame = 0; frame < Frames; frame++)
        {
            int start = frame * Hop - Frame / 2;
            float[] windowed = window.Select((weight, offset) => weight * Reflected(samples, start + offset)).ToArray();
            var bands = new float[Bands];
            FilterBanks.ApplyAndLog10(filters, PowerSpectrum(windowed), bands, Floor);
            frames.Add(bands);
        }
        return Scaled(frames);
    }

    private static WaveFile Read(string path) => new(File.ReadAllBytes(path));

    // Going down, NWaves filters the sound and so delays it. Given a filter, it applies none.
    private static DiscreteSignal ResampledInTime(DiscreteSignal sound)
    {
        const int Taps = 101;
        if (sound.SamplingRate <= Rate)
        {
            return Operation.Resample(sound, Rate);
        }
        var lowPass = new FirFilter(DesignFilter.FirWinLp(Taps, 0.5 * Rate / sound.SamplingRate));
        DiscreteSignal filtered = lowPass.ApplyTo(sound)[Taps / 2, Taps / 2 + sound.Length];
        return Operation.Resample(filtered, Rate, lowPass);
    }

    private static float[] CutOrPadded(DiscreteSignal sound, int length)
    {
        float[] samples = sound.Samples;
        Array.Resize(ref samples, length);
        return samples;
    }

    private static float Reflected(float[] samples, int index) =>
        samples[index < samples.Length ? Math.Abs(index) : 2 * (samples.Length - 1) - index];

    // NWaves's FFT takes only powers of two, and Whisper's has 400 points.
    private static float[] PowerSpectrum(float[] frame)
    {
        var power = new float[Frame / 2 + 1];
        if (Array.TrueForAll(frame, sample => sample == 0))
        {
            return power;
        }
        for (int bin = 0; bin < power.Length; bin++)
        {
            Complex sum = 0;
            for (int step = 0; step < Frame; step++)
            {
                sum += frame[step] * Turns[bin * step % Frame];
            }
            power[bin] = (float)(sum.Real * sum.Real + sum.Imaginary * sum.Imaginary);
        }
        return power;
    }

    // Whisper keeps eight decades below the loudest value.
    private static float[,,] Scaled(List<float[]> frames)
    {
        float lowest = frames.Max(bands => bands.Max()) - 8;
        var features = new float[1, Bands, Frames];
        for (int frame = 0; frame < Frames; frame++)
        {
            for (int band = 0; band < Bands; band++)
            {
                features[0, band, frame] = (Math.Max(frames[frame][band], lowest) + 4) / 4;
            }
        }
        return features;
    }
}
