#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text.RegularExpressions;

/// <summary>The files of a run. Each appears whole or not at all.</summary>
internal sealed class RunFolder
{
    private const string Manifest = "manifest.json";
    private const string TensorFiles = @"^((steps|predictions)-[0-9]{8,18}|final|curve|experiment)\.safetensors(\.partial)?\z";

    /// <summary>Leaves the folder ready for a new run. Only a run's own files are ever deleted.</summary>
    public RunFolder(string path, bool overwrite)
    {
        string full = Path.GetFullPath(path);
        Location = full == Path.GetPathRoot(full) ? full : full.TrimEnd(Path.DirectorySeparatorChar);
        if (File.Exists(Location))
        {
            throw new IOException($"{Location} is a file, and a run is a folder; choose another name");
        }
        FileSystemInfo[] entries = Directory.CreateDirectory(Location).GetFileSystemInfos();
        if (entries.Length == 0)
        {
            return;
        }
        string manifest = Path.Combine(Location, Manifest);
        if (!File.Exists(manifest) || !File.ReadAllText(manifest).Contains(RunManifest.Format, StringComparison.Ordinal))
        {
            throw new IOException($"{Location} holds files that are not a run; choose another name");
        }
        if (!overwrite)
        {
            throw new IOException($"{Location} already holds a run; choose another name, or set overwrite");
        }
        foreach (FileSystemInfo entry in entries.Where(it => Regex.IsMatch(it.Name, TensorFiles)))
        {
            entry.Delete();
        }
    }

    public string Location { get; }

    public void WriteManifest(RunManifest manifest, (long Recorded, long Trained, long Predictions)? counts = null) =>
        Write(Manifest, stream => manifest.WriteTo(stream, counts));

    public void WriteStep(long step, IEnumerable<(string, ArrayView)> tensors) =>
        Write(FormattableString.Invariant($"steps-{step:D8}.safetensors"), stream => SafetensorsFile.Write(stream, tensors));

    public void WritePrediction(long index, PredictionFile file) =>
        Write(FormattableString.Invariant($"predictions-{index:D8}.safetensors"), stream => SafetensorsFile.Write(stream, file.Tensors, file.Metadata));

    public void WriteFinal(IEnumerable<(string, ArrayView)> tensors) =>
        Write("final.safetensors", stream => SafetensorsFile.Write(stream, tensors));

    private void Write(string name, Action<Stream> write)
    {
        string whole = Path.Combine(Location, name), partial = whole + ".partial";
        // FileMode.Create would truncate the file, and ext4 flushes a truncated file as it closes.
        File.Delete(partial);
        // The buffer gathers small tensors and jagged rows. Larger blocks go straight to the file.
        using (var stream = new FileStream(partial, FileMode.CreateNew, FileAccess.Write, FileShare.Read, 1 << 16))
        {
            write(stream);
        }
        if (File.Exists(whole))
        {
            File.Replace(partial, whole, destinationBackupFileName: null);
        }
        else
        {
            File.Move(partial, whole);
        }
    }
}
